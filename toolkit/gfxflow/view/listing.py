"""Disassembly in the layout of ``llvm-objdump -d``."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gfxflow.binary.elf.image import Section
from gfxflow.binary.elf.lines import NO_FILE
from gfxflow.flow.arrays import indices_at
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import DIRECT
from gfxflow.symbolic.notes import formula_notes
from gfxflow.view.text import printable

if TYPE_CHECKING:
    from gfxflow.view.annotations import Annotation

Annotate = Callable[[int, int], Iterable[tuple[int, "Annotation"]]]

_CHUNK = 1 << 14  # instructions; small enough for the work to stay in cache
_LINE_START = np.frombuffer(b"%s\t%-59s// ", np.uint8)
_DIGIT_PAIRS = np.frombuffer(bytes(range(256)).hex().upper().encode(), np.uint16)
_LINE_END = np.frombuffer(b"%s\n", np.uint8)


def listing(
    layout: Layout, start: int, stop: int, *, lines: bool = False, annotate: Annotate | None = None
) -> Iterator[str]:
    """Yield the lines of the instructions ``[start, stop)``, many at a time.

    NumPy writes a format string that holds every address and encoding, and one ``%`` fills in
    the text, so no Python runs for a line unless it has a label or a branch. With ``lines``, a
    comment names the source line wherever that changes, as ``llvm-objdump -l`` does. ``annotate``
    gives the annotations of a range of instructions, by index.
    """
    code = layout.code
    unnamed = {function.address: function.name for function in layout.functions}
    labels = sorted({**unnamed, **layout.labels}.items())
    places, names = [place for place, _ in labels], [printable(name) for _, name in labels]
    for section in layout.program.image.code_sections:
        low, high = code.address.searchsorted([section.address, section.address + section.size])
        if start <= low < stop and high <= stop:
            yield f"\nDisassembly of section {printable(section.name)}:\n"
        for first in range(max(start, low), min(stop, high), _CHUNK):
            last = min(first + _CHUNK, stop, high)
            fields = np.empty((last - first, 3), dtype=object)  # label, text, comment
            fields[:, 1] = np.fromiter(layout.texts(first, last), object, last - first)
            given = np.zeros(fields.shape, dtype=np.bool_)
            given[:, 1] = True
            begin = bisect_left(places, code.address[first])
            end = bisect_right(places, code.address[last - 1])
            for label, index in enumerate(indices_at(code, places[begin:end]).tolist(), begin):
                if index >= 0:
                    fields[index - first, 0] = f"\n{places[label]:016x} <{names[label]}>:\n"
                    given[index - first, 0] = True
            for index, comment in _line_comments(layout, start, first, last) if lines else ():
                fields[index - first, 0] = (fields[index - first, 0] or "") + comment
                given[index - first, 0] = True
            control = code.control[first:last]
            branches = np.flatnonzero(np.isin(control, DIRECT))
            targets = code.branch_targets(branches + first)
            fields[branches, 1] = list(map(printable, fields[branches, 1]))  # may hold a label
            fields[branches, 2] = _destinations(targets, places, names)
            given[branches, 2] = True
            for index, formula in formula_notes(code, first, last).items():
                fields[index - first, 2] = f" ; {formula}"
                given[index - first, 2] = True
            if annotate:
                _add_annotations(fields, given, first, annotate(first, last))
            template = _template(section, code.address[first:last], code.size[first:last], given)
            yield template % tuple(fields[given].tolist())


def _add_annotations(
    fields: NDArray[np.object_],
    given: NDArray[np.bool_],
    first: int,
    annotations: Iterable[tuple[int, "Annotation"]],
) -> None:
    """The count of live registers fits before a line's tab, so the text does not move."""
    for index, annotation in dict(annotations).items():
        row, comment = index - first, annotation.comment
        fields[row, 0] = f"{fields[row, 0] or ''}{annotation.live:5}"
        fields[row, 2] = (fields[row, 2] or "") + f" ; {comment}" * bool(comment)
        given[row] = True


def _line_comments(layout: Layout, start: int, first: int, last: int) -> Iterator[tuple[int, str]]:
    """Yield those of the instructions ``[first, last)``, in a listing that began at ``start``."""
    table, low = layout.program.image.lines, max(first - 1, start)
    files, lines = table.at(layout.code.address[low:last])
    changes = np.append(first == start, (files[1:] != files[:-1]) | (lines[1:] != lines[:-1]))
    for at in np.flatnonzero(changes & (files != NO_FILE)).tolist():
        yield low + at, f"; {printable(table.files[files[at]])}:{lines[at]}\n"


def _destinations(targets: NDArray[np.int64], places: list[int], names: Sequence[str]) -> list[str]:
    owners = np.searchsorted(places, targets, side="right") - 1
    return [
        f" <{target:#x}>"
        if owner < 0
        else f" <{names[owner]}+{target - places[owner]:#x}>"
        if target != places[owner]
        else f" <{names[owner]}>"
        for target, owner in zip(targets.tolist(), owners.tolist(), strict=True)
    ]


def _hexadecimal(values: NDArray[np.generic]) -> NDArray[np.uint8]:
    """Return a row of digits for each big-endian integer."""
    return _DIGIT_PAIRS.take(values.view(np.uint8)).view(np.uint8).reshape(len(values), -1)


def _template(
    section: Section,
    addresses: NDArray[np.int64],
    sizes: NDArray[np.uint8],
    given: NDArray[np.bool_],
) -> str:
    """Return the lines, with a place for each field that is ``given``."""
    counts = (sizes + 3) // 4
    most, begin = int(counts.max()), int(addresses[0]) - section.address
    data = bytes(section.data[begin : int(addresses[-1]) - section.address + int(sizes[-1])])
    padded = data + bytes(4 * most)
    word_at = np.ndarray((len(padded) - 3,), "<u4", padded, strides=(1,))
    digits = 12 if addresses[-1] < 1 << 48 else 16

    head = len(_LINE_START) + digits
    lines = np.zeros((len(addresses), head + 1 + 9 * most + len(_LINE_END)), np.uint8)
    lines[:, : len(_LINE_START)] = _LINE_START
    lines[:, len(_LINE_START) : head] = _hexadecimal(addresses.astype(">u8"))[:, -digits:]
    lines[:, head] = ord(":")
    for word in range(most):
        rows = np.flatnonzero(counts > word)
        column = head + 1 + 9 * word
        words = word_at[addresses[rows] - addresses[0] + 4 * word]
        lines[rows, column] = ord(" ")
        lines[rows, column + 1 : column + 9] = _hexadecimal(words.astype(">u4"))
    lines[:, -len(_LINE_END) :] = _LINE_END
    lines[:, :2] *= given[:, :1]
    lines[:, -3:-1] *= given[:, 2:]
    return str(lines.tobytes().translate(None, b"\0"), "ascii")
