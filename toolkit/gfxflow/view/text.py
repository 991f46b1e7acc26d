"""Names, numbers and addresses as people read them."""

import html
import re
from collections.abc import Iterable
from numbers import Integral

from gfxflow.binary.records import printable as printable

NAME_WIDTH = 56

# Integers in these columns are addresses: plain numbers in data, hexadecimal on display.
ADDRESS_COLUMNS = frozenset(
    {"address", "blocker", "external", "header", "latches", "parent", "targets"}
    | {"address_after", "address_before", "external_addresses", "handle", "site"}
    | {"block", "loop", "trampoline"}
    | {"addresses", "defined_at", "definitions", "next_use", "waits_for"}
)

_SEQUENCES = (tuple, list)
_INTEGERS = (int, Integral)  # the abstract class alone is slow
_BRACKETS = {"<": ">", "(": ")"}


def escape(text: str) -> str:
    """Make any text safe inside an HTML or SVG element or attribute."""
    return html.escape(printable(text))


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def clip_start(text: str, width: int) -> str:
    return text if len(text) <= width else "…" + text[1 - width :]


def shorten(name: str, width: int = NAME_WIDTH) -> str:
    """Fit a demangled name to a width, giving up the least telling parts first.

    Parameters go first, then scopes. Template arguments are what tell instances apart.

    >>> name = "void cub::detail::Reduce<cub::Policy<int, 4>, half>(int const*, int*)"
    >>> shorten(name, 42), shorten(name, 20)
    ('…::detail::Reduce<Policy<int, 4>, half>(…)', '…::Reduce<Polic…>(…)')
    """
    name = printable(name)
    if len(name) <= width:
        return name
    name = _elide(name.removeprefix("void ").replace("(anonymous namespace)::", ""), "(")
    if len(name) <= width:
        return name
    start, end = [(0, 0), *_insides(name, "<")][-1]
    arguments = re.sub(r"\b\w+::", "", name[start:end])
    name = _elide(name, "<")
    scopes = name.split("::")
    wanted = len(arguments) - 1 if "<…>" in scopes[-1] else 0
    least = 2 if "<…>" in "".join(scopes[-2:-1]) else 1  # a method keeps its class while it can
    while len(scopes) > 1 and len(name) + (wanted if len(scopes) > least else 0) > width:
        scopes.pop(0)
        name = "::".join(["…", *scopes])
    if len(name) > width:
        tail = (width - 1) // 3
        return name[: width - 1 - tail] + "…" + name[len(name) - tail :]
    before, found, after = name.rpartition("<…>")
    return f"{before}<{clip(arguments, width - len(name) + 1)}>{after}" if found else name


def bare_name(name: str) -> str:
    """Return a demangled name without its return type, template arguments and parameters.

    >>> bare_name("void cub::Reduce<Policy<int, 4>>::run<int>(int const*)")
    'cub::Reduce::run'
    """
    name = _elide(name.replace("(anonymous namespace)::", ""), "<").replace("<…>", "")
    return name.partition("(")[0].rpartition(" ")[2]


def _insides(name: str, opening: str) -> list[tuple[int, int]]:
    """Return the bounds of what stands inside the outermost brackets of one kind."""
    spans, depth, start = [], 0, 0
    for match in re.finditer(f"[{opening}{_BRACKETS[opening]}]", name):
        if match[0] == opening:
            depth += 1
            start = match.end() if depth == 1 else start
        elif depth:
            depth -= 1
            if not depth and match.start() > start:
                spans.append((start, match.start()))
    return spans


def _elide(name: str, opening: str) -> str:
    bounds = [0, *(bound for span in _insides(name, opening) for bound in span), len(name)]
    return "…".join(name[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))


def count(number: int, noun: str) -> str:
    """Return a number with its noun.

    >>> count(1, "block"), count(2048, "block")
    ('1 block', '2,048 blocks')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[str], limit: int = 6, separator: str = ", ") -> str:
    """Join the first few items, and say how many are left out."""
    items = list(items)
    if len(items) > limit + 1:
        return f"{separator.join(items[:limit])} and {len(items) - limit:,} more"
    return separator.join(items)


def is_address_column(column: object) -> bool:
    """Whether integers are addresses in this column of a table that gfxflow has just made."""
    return column in ADDRESS_COLUMNS or column == "target"  # a GPU's is text, and a branch's is not


def cell(column: object, value: object) -> str:
    """Return the text of a table's cell. A long sequence is cut short."""
    if value is None:
        return ""
    if isinstance(value, _SEQUENCES):
        if column == "bits" and len(value) == 2:
            return f"{value[0]}:{value[1]}"
        return listed([cell(column, item) for item in value]) if value else ""
    if isinstance(value, _INTEGERS) and is_address_column(column):
        return f"{int(value):#x}"
    if isinstance(value, float):
        return "" if value != value else f"{value:.6g}"
    return str(value)
