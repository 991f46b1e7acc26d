"""An SVG picture as PNG, for the places that show no SVG."""

import importlib.util
import io
import re
from pathlib import Path

from gfxflow.errors import missing_extra
from gfxflow.view.theme import colour

MOST_PIXELS = 12_000_000
MOST_SIDE = 16_000

_SIDES = ("width", "height")
_FONTS = ("Sans", "Sans-Bold", "SansMono", "SansMono-Bold", "SansMono-Oblique")
_MARKUP = re.compile(r"<style>.*?</style>|<[^>]*>", re.DOTALL)
_THEMED = re.compile(r"; ?[\w-]+: ?light-dark\([^)]*\)")


def png(svg: str) -> bytes:
    """Draw a picture in the light theme, scaled down if it is huge."""
    try:
        import resvg_py
        from PIL import Image
    except ImportError:
        raise missing_extra("a PNG picture", "lab") from None

    width, height = (float(svg.partition(f' {side}="')[2].partition('"')[0]) for side in _SIDES)
    zoom = min(1.0, (MOST_PIXELS / (width * height)) ** 0.5, MOST_SIDE / max(width, height))
    drawn = resvg_py.svg_to_bytes(
        # resvg knows no light-dark(), and does not fall back on the colour before it.
        _MARKUP.sub(lambda markup: _THEMED.sub("", markup[0]), svg),
        background=colour("paper"),
        zoom=zoom,
        skip_system_fonts=True,
        font_files=_fonts(),
        font_family="DejaVu Sans",
        sans_serif_family="DejaVu Sans",
        monospace_family="DejaVu Sans Mono",
    )
    # A palette makes it a third of the size, and a notebook stores every picture.
    image = Image.open(io.BytesIO(drawn)).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
    stream = io.BytesIO()
    image.save(stream, "png")
    return stream.getvalue()


def _fonts() -> list[str]:
    """Matplotlib's own, since a server may have none."""
    spec = importlib.util.find_spec("matplotlib")
    if spec is None or spec.origin is None:
        raise missing_extra("a PNG picture", "lab")
    folder = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"
    return [str(folder / f"DejaVu{name}.ttf") for name in _FONTS]
