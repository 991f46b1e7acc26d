"""Charts, drawn by Matplotlib in the colours of the theme."""

import io
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gfxflow.errors import missing_extra
from gfxflow.view.picture import Picture
from gfxflow.view.text import printable
from gfxflow.view.theme import PALETTE, adaptive, colour, stylesheet

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def chart(
    title: str, draw: "Callable[[Axes], None]", size: tuple[float, float] = (9, 3)
) -> Picture:
    """Make a picture of what ``draw`` puts on a pair of axes.

    Colours taken from `theme.colour` follow the reader's theme. ``size`` is in inches.
    """
    try:
        import matplotlib
    except ImportError:
        raise missing_extra("plotting", "lab") from None

    def render() -> str:
        from matplotlib.figure import Figure

        with matplotlib.rc_context(_settings()):
            figure = Figure(figsize=size, layout="constrained")
            axes = figure.subplots()
            axes.set_title(printable(title))
            draw(axes)
            stream = io.StringIO()
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(stream, format="svg", metadata=blank)
        return _themed(stream.getvalue(), size)

    return Picture(title, render)


def _settings() -> dict[Any, object]:
    from matplotlib.rcsetup import cycler

    hues = ("blue", "amber", "green", "purple", "red", "muted")
    return {
        "axes.axisbelow": True,
        "axes.edgecolor": colour("rule"),
        "axes.facecolor": colour("paper"),
        "axes.labelcolor": colour("muted"),
        "axes.prop_cycle": cycler(color=[colour(hue) for hue in hues]),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 11,
        "axes.titleweight": "bold",
        "figure.constrained_layout.h_pad": 0.12,
        "figure.constrained_layout.w_pad": 0.12,
        "figure.facecolor": colour("paper"),
        "font.size": 9,
        "grid.color": colour("band"),
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "gfxflow",
        "text.color": colour("ink"),
        "text.parse_math": False,
        "xtick.color": colour("muted"),
        "ytick.color": colour("muted"),
    }


def _themed(svg: str, size: tuple[float, float]) -> str:
    names = {light: name for name, (light, _) in PALETTE.items()}

    def both(match: re.Match[str]) -> str:
        known = match[2] in names
        return f"{match[0]}; {match[1]}: {adaptive(names[match[2]])}" if known else match[0]

    body = svg.partition("<svg ")[2].partition(">")[2].replace("xlink:href", "href")
    body = re.sub(r"\b(fill|stroke): (#[0-9a-f]{6})", both, body)
    body = body.replace("*{stroke-linejoin", ".gf-plot *{stroke-linejoin")
    width, height = (round(inches * 96) for inches in size)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="gf gf-plot" width="{width}" '
        f'height="{height}" viewBox="0 0 {size[0] * 72:g} {size[1] * 72:g}">\n'
        f"<style>{stylesheet()}</style>{body}"
    )
