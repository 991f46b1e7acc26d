"""The explorer's front end, for the widget and for a page of its own."""

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any

from gfxflow.view.page import document
from gfxflow.view.theme import asset, stylesheet

_SHARED = ("dom", "facts", "camera", "graph", "listing", "panel", "search", "explorer")


def script(host: str = "widget") -> str:
    """Return the explorer as one module, which ``widget.js`` or ``page.js`` starts."""
    return "\n".join(asset(f"explorer/{name}.js") for name in (*_SHARED, host))


def style() -> str:
    return stylesheet("card.css", "explorer.css")


def page(title: str, state: Mapping[str, Any], answers: Mapping[str, Any]) -> str:
    """Return a page that starts in a widget's ``state``, and has ``answers`` in Python's place."""
    packed = base64.b64encode(zlib.compress(_json(answers).encode())).decode()
    data = _json({**state, "packed": packed}).replace("<", "\\u003c")
    body = (
        f'<style>{style()}</style>\n<div id="explorer"></div>\n'
        f'<script type="application/json" id="state">{data}</script>\n'
        f'<script type="module">\n{script("page")}</script>'
    )
    return document(title, body)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
