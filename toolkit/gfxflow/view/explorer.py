"""The explorer's front end, for the widget and for a page of its own."""

import json
from collections.abc import Mapping
from typing import Any

from gfxflow.view.page import document
from gfxflow.view.theme import asset, stylesheet

_START_PAGE = """
const state = JSON.parse(document.getElementById("state").textContent);
mount(document.getElementById("explorer"), standaloneModel(state), true);
"""


def script() -> str:
    return "\n".join(map(asset, ("camera.js", "panel.js", "explorer.js")))


def style() -> str:
    return stylesheet("card.css", "explorer.css")


def page(view: Mapping[str, Any], address: int | None) -> str:
    state: dict[str, Any] = {
        "_view": view,
        "_functions": [],
        "_message": "",
        "address": address,
        "shade": "none",
    }
    data = json.dumps(state, separators=(",", ":")).replace("<", "\\u003c")
    body = (
        f'<style>{style()}</style>\n<div id="explorer"></div>\n'
        f'<script type="application/json" id="state">{data}</script>\n'
        f'<script type="module">\n{script()}{_START_PAGE}</script>'
    )
    return document(view["title"], body)
