"""A finished drawing, for a notebook or a file."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from gfxflow.errors import Error
from gfxflow.files import atomic_write
from gfxflow.view import dot, svg
from gfxflow.view.page import document
from gfxflow.view.scene import Scene


class Picture:
    """A graph or plot as SVG. It shows itself in a notebook."""

    def __init__(self, title: str, draw: Callable[[], str], dot: Callable[[], str] | None = None):
        self._title = title
        self._draw = draw
        self._dot = dot

    @cached_property
    def svg(self) -> str:
        """The picture as an SVG document, for light and dark backgrounds alike."""
        return self._draw()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture as ``.svg`` or ``.html``, or a graph as Graphviz's ``.dot``."""
        formats = {".svg": lambda: self.svg, ".html": lambda: document(self._title, self.svg)}
        if self._dot:
            formats[".dot"] = self._dot
        suffix = Path(path).suffix.lower() or ".svg"
        if suffix not in formats:
            raise Error(
                f"{os.fspath(path)}: cannot write {suffix}; choose from {', '.join(formats)}"
            )
        content = formats[suffix]().encode()
        with atomic_write(path) as stream:
            stream.write(content)

    def __repr__(self) -> str:
        return f"<Picture of {self._title}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        # Inline SVG keeps its tooltips. It shrinks to the cell as far as it stays legible.
        width = float(self.svg.partition(' width="')[2].partition('"')[0])
        fit = f'<svg style="max-width:max(100%,{width * 0.7:.0f}px);height:auto" '
        inline = self.svg.replace("<svg ", fit, 1)
        html = f'<div style="max-height:1100px;overflow:auto">{inline}</div>'
        return {"text/html": html, "image/svg+xml": self.svg}


def picture(scene: Scene) -> Picture:
    return Picture(scene.title, lambda: svg.render(scene), lambda: dot.source(scene))
