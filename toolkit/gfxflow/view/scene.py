"""What a picture of a graph holds, before anything has a place."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

CHAR_WIDTH = 7.25  # of the widest common monospace font at 12 px
ROW_HEIGHT = 17
TITLE_HEIGHT = 24
PADDING = 10
TRACK_WIDTH = 4


class Hue(StrEnum):
    GREY = "grey"
    BLUE = "blue"
    GREEN = "green"
    AMBER = "amber"
    RED = "red"
    PURPLE = "purple"


VERDICT_HUES = {
    "proven": Hue.GREEN,
    "assumed": Hue.AMBER,
    "unresolved": Hue.RED,
    "unreachable": Hue.GREY,
}
STATUS_HUES = {
    "different": Hue.RED,
    "changed": Hue.AMBER,
    **dict.fromkeys(("identical", "equivalent"), Hue.GREEN),
    **dict.fromkeys(("added", "removed", "reordered"), Hue.BLUE),
}


class Glyph(NamedTuple):
    """A sign in a box, with its name in the legend."""

    sign: str
    name: str
    hue: Hue


class Tie(NamedTuple):
    """A thin arrow in a box's margin, from one row to others. Track 0 is nearest to the text."""

    tail: int
    heads: tuple[int, ...]
    track: int


class Margin(NamedTuple):
    """The widths of the columns before a box's instructions, from left to right."""

    figures: float
    addresses: float
    symbols: float
    ties: float

    def indent(self, row: "BoxRow") -> float:
        """Return how far a row's text moves right. A remark need only clear the arrows."""
        if row.address is not None:
            return self.figures + self.symbols + self.ties
        return sum(self) if self.ties else self.figures


@dataclass(frozen=True, slots=True)
class BoxRow:
    """A line in a box: an instruction, if it has an address, or else a remark.

    ``tone`` is a class in graph.css, for an instruction's mnemonic or the whole of a remark.
    """

    text: str
    address: int | None = None
    tone: str = "op"
    note: str = ""
    hue: Hue | None = None
    tip: str = ""
    target: int | None = None  # of a branch, or the loop that a remark names
    focus: bool = False  # the picture is drawn around this instruction
    figure: str = ""  # in a column before the address
    symbol: Glyph | None = None

    @property
    def gutter(self) -> str:
        return "" if self.address is None else f"{self.address:x}  "

    @property
    def columns(self) -> int:
        return len(self.gutter) + len(self.text) + (len(self.note) + 3 if self.note else 0)


@dataclass(frozen=True, slots=True)
class Box:
    """A node: a title over rows, rows alone, or a title alone, which is drawn as a pill.

    ``style`` holds classes of graph.css: ``folded``, ``outside`` or ``faded``.
    """

    key: object
    title: str = ""
    rows: tuple[BoxRow, ...] = ()
    badge: str = ""
    hue: Hue = Hue.GREY
    style: str = ""
    tip: str = ""
    address: int | None = None
    blocks: tuple[int, ...] = ()  # of a control-flow graph, that the box stands for
    ties: tuple[Tie, ...] = ()

    @property
    def margin(self) -> Margin:
        digits = max((len(row.figure) for row in self.rows), default=0)
        tracks = max((tie.track + 1 for tie in self.ties), default=0)
        return Margin(
            digits and (digits + 1) * CHAR_WIDTH,
            max((len(row.gutter) for row in self.rows), default=0) * CHAR_WIDTH,
            CHAR_WIDTH * any(row.symbol for row in self.rows),
            tracks and tracks * TRACK_WIDTH + 2,
        )

    @property
    def width(self) -> int:
        title = len(self.title) + (len(self.badge) + 3 if self.badge else 0)
        margin = self.margin
        ends = (margin.indent(row) + row.columns * CHAR_WIDTH for row in self.rows)
        return round(max([title * CHAR_WIDTH, *ends])) + 2 * PADDING + (0 if self.rows else 6)

    @property
    def rows_top(self) -> int:
        return (TITLE_HEIGHT if self.title else 0) + 4

    @property
    def height(self) -> int:
        return self.rows_top + len(self.rows) * ROW_HEIGHT + 4 if self.rows else TITLE_HEIGHT


@dataclass(frozen=True, slots=True)
class Stroke:
    """A kind of edge: its name in the legend, and its look (``dashed``, ``dotted``, ``bold``)."""

    name: str = ""
    hue: Hue = Hue.GREY
    style: str = ""
    weight: int = 1  # how much the layout tries to keep it short and straight


@dataclass(frozen=True, slots=True)
class Arrow:
    tail: object
    head: object
    stroke: Stroke = Stroke()
    label: str = ""
    back: bool = False  # runs against the picture's direction


@dataclass
class Scene:
    """Boxes and arrows. ``notes`` say what is folded or left out; ``remarks`` are on the code."""

    title: str
    subtitle: str = ""
    tip: str = ""
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sideways: bool = False
    remarks: list[str] = field(default_factory=list)
    symbols: list[Glyph] = field(default_factory=list)
