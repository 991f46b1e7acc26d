"""The colours of every picture and page, for light and dark backgrounds.

The hues follow Okabe and Ito's palette, and none carries a meaning alone: a word, a symbol or a
dash pattern always says the same.
"""

import re
from functools import cache
from pathlib import Path

PALETTE = {
    "paper": ("#fefefe", "#15181d"),
    "card": ("#fbfcfd", "#1d2128"),
    "band": ("#eef1f5", "#282e37"),
    "rule": ("#c5ccd6", "#434c59"),
    "ink": ("#1c2430", "#e4e8ee"),
    "soft": ("#444f5f", "#b9c1cd"),
    "muted": ("#697483", "#909aa8"),
    "blue": ("#0068a8", "#62b8f0"),
    "green": ("#00785a", "#45cba0"),
    "amber": ("#8f6000", "#ecb443"),
    "red": ("#b63a00", "#ff8c5c"),
    "purple": ("#9c3f83", "#e39bcd"),
    "yellow": ("#eab43c", "#f7dd8a"),  # for areas, where amber is too like red in lightness
    "bluewash": ("#e1effa", "#19344a"),
    "greenwash": ("#dff4ec", "#17392f"),
    "amberwash": ("#fdf0d2", "#3e3216"),
    "redwash": ("#fde6da", "#48271b"),
    "purplewash": ("#f8e7f3", "#3e2739"),
}

VERDICT_SIGNS = {"proven": "✓", "assumed": "≈", "unresolved": "✕", "unreachable": "∅"}

_DECLARATION = re.compile(r"[\w-]+:[^;{}]*\$\w+[^;{}]*")


def colour(name: str) -> str:
    """Return a colour's value on a light background."""
    return PALETTE[name][0]


def adaptive(name: str) -> str:
    """Return the CSS for a colour that follows the reader's theme."""
    light, dark = PALETTE[name]
    return f"light-dark({light},{dark})"


@cache
def asset(name: str) -> str:
    return (Path(__file__).with_name("static") / name).read_text(encoding="utf-8")


@cache
def stylesheet(*names: str) -> str:
    """Join style sheets, giving each ``$colour`` for both themes.

    The light value comes first and alone, for programs that know no ``light-dark()``.
    """

    def twice(declaration: re.Match[str]) -> str:
        return ";".join(
            re.sub(r"\$(\w+)", lambda name, value=value: value(name[1]), declaration[0])  # type: ignore[misc]
            for value in (colour, adaptive)
        )

    css = re.sub(r"/\*.*?\*/", "", "".join(map(asset, ("base.css", *names))), flags=re.DOTALL)
    css = re.sub(r"\s*([{};,])\s*|(:)\s+", r"\1\2", css)
    return _DECLARATION.sub(twice, css).strip()
