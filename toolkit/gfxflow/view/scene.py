"""What a picture of a graph holds, before anything has a place."""

from dataclasses import dataclass, field
from enum import StrEnum

CHAR_WIDTH = 7.25  # of the widest common monospace font at 12 px
ROW_HEIGHT = 17
TITLE_HEIGHT = 24
PADDING = 10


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

    @property
    def width(self) -> int:
        title = len(self.title) + (len(self.badge) + 3 if self.badge else 0)
        columns = max([title, *(row.columns for row in self.rows)])
        return round(columns * CHAR_WIDTH) + 2 * PADDING + (0 if self.rows else 6)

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
