"""A finished drawing, for a notebook or a file."""

import base64
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import networkx as nx

from gfxflow.errors import Error, UnsupportedError
from gfxflow.files import atomic_write
from gfxflow.view import dot, raster, svg
from gfxflow.view.graph_files import GRAPH_FORMATS
from gfxflow.view.page import document
from gfxflow.view.scene import Scene
from gfxflow.view.text import printable

Writers = Mapping[str, Callable[[], bytes]]  # by suffix


class Picture:
    """A graph or plot as SVG. It shows itself in a notebook."""

    def __init__(self, title: str, draw: Callable[[], str], writers: Writers | None = None):
        self._title = title
        self._draw = draw
        self._writers = writers or {}

    @cached_property
    def svg(self) -> str:
        """The picture as an SVG document, for light and dark backgrounds alike."""
        return self._draw()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write ``.svg``, ``.png`` or ``.html``, or any other format of the graph that it shows."""
        formats = {
            ".svg": lambda: self.svg.encode(),
            ".png": lambda: self._png,
            ".html": lambda: document(self._title, self.svg).encode(),
            **self._writers,
        }
        suffix = Path(path).suffix.lower() or ".svg"
        if suffix not in formats:
            raise Error(
                f"{os.fspath(path)}: cannot write {suffix}; choose from {', '.join(formats)}"
            )
        content = formats[suffix]()
        with atomic_write(path) as stream:
            stream.write(content)

    def __repr__(self) -> str:
        return f"<Picture of {printable(self._title)}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        # An untrusted notebook shows only the PNG. There must be no HTML: an export would prefer
        # it to both, and then strip the picture from it.
        bundle = {"image/svg+xml": self.svg}
        with suppress(UnsupportedError):
            bundle["image/png"] = base64.b64encode(self._png).decode()
        return bundle

    @cached_property
    def _png(self) -> bytes:
        return raster.png(self.svg)


def picture(scene: Scene, graph: "nx.DiGraph[Any] | None" = None) -> Picture:
    """Return a scene's picture, which can also save the ``graph`` that the scene shows."""
    writers = {".dot": lambda: dot.source(scene).encode()}
    if graph is not None:
        writers |= {suffix: partial(write, graph) for suffix, write in GRAPH_FORMATS.items()}
    return Picture(scene.title, lambda: svg.render(scene), writers)
