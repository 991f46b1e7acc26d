"""Tables and messages, for a terminal, a pipe or a file."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import NoneType
from typing import Any

import click

from gfxflow.api.records import Records
from gfxflow.cli.names import fitted
from gfxflow.errors import Error
from gfxflow.view.text import ADDRESS_COLUMNS, cell, printable

GATE_FAILED = 1
BAD_INPUT = 2

Write = Callable[[str], None]

_NAME_COLUMNS = {"demangled": 72, "function": 40, "kernel": 40}  # with their widths
_COLOURS = {
    **dict.fromkeys(("proven", "identical", "equivalent"), "green"),
    **dict.fromkeys(("assumed", "warning", "changed", "reordered"), "yellow"),
    **dict.fromkeys(("unresolved", "error", "different", "unreadable"), "red"),
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def warn(message: str) -> None:
    with suppress(OSError):  # there is nowhere left to say so, and the status must stay right
        click.echo(f"gfxflow: {printable(message)}", err=True)


@contextmanager
def writing(path: str | None) -> Iterator[Write]:
    """Give a function that writes to a file, which appears only when whole, or to stdout."""
    if path is not None and path != "-":
        from gfxflow.files import atomic_write

        with atomic_write(path) as stream:

            def to_file(text: str) -> None:
                stream.write(_encoded(text))

            yield to_file
        return

    def to_stdout(text: str) -> None:
        try:
            sys.stdout.buffer.write(_encoded(text))
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise Error(f"standard output: cannot write: {error.strerror}") from None

    yield to_stdout


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def is_terminal(path: str | None) -> bool:
    """Whether output goes to a terminal that wants colour."""
    return path is None and sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def tinted(word: str, colour: bool) -> str:
    """Colour a verdict, severity or status by how bad it is."""
    hue = _COLOURS.get(word.strip())
    return click.style(word, fg=hue) if colour and hue else word


def print_table(records: Records, form: str | None, path: str | None, text: str = "") -> None:
    """Write records as JSON, as CSV, or as text in all the columns or those that ``text`` names."""
    with writing(path) as write:
        if form == "json":
            write(as_json(records.rows))
        elif form == "csv":
            write(as_csv(records))
        else:
            write(as_text(records, text, colour=is_terminal(path)))


def as_json(rows: Iterable[Mapping[str, Any]]) -> str:
    """Return a list with a record on each line."""
    import json

    lines = ",\n".join(json.dumps(row) for row in rows)
    return f"[\n{lines}\n]\n" if lines else "[]\n"


def as_csv(records: Records) -> str:
    """Return CSV in which a sequence is its items, with spaces between, and no cell a formula."""
    import csv
    import io
    import json

    def field(value: object) -> object:
        if isinstance(value, tuple | list):
            value = " ".join(map(str, value))
        elif isinstance(value, dict):
            value = json.dumps(value, default=str)
        if isinstance(value, str):
            return "'" * value.startswith(_FORMULA_STARTS) + printable(value)
        return value

    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(records.columns)
    writer.writerows([field(row[column]) for column in records.columns] for row in records.rows)
    return stream.getvalue()


def as_text(records: Records, columns: str = "", *, colour: bool = False, indent: str = "") -> str:
    """Return aligned columns, one line to a record. A column that holds nothing is left out."""
    table: list[list[str]] = []
    for name in columns.split() or records.columns:
        values = [row[name] for row in records.rows]
        cells = _texts(name, values)
        if cells and not any(cells):
            continue
        width = max(map(len, [name, *cells]))
        align = str.rjust if _is_count(name, values) else str.ljust
        heading = click.style(align(name, width), bold=True) if colour else align(name, width)
        cells = [align(text, width) for text in cells]
        table.append([heading, *([tinted(text, colour) for text in cells] if colour else cells)])
    return "".join(f"{indent}{'  '.join(line).rstrip()}\n" for line in zip(*table, strict=True))


def _texts(column: str, values: Sequence[object]) -> list[str]:
    if set(map(type, values)) == {NoneType}:
        return [""] * len(values)
    texts = [value if type(value) is str else cell(column, value) for value in values]
    if column not in _NAME_COLUMNS:
        return list(map(printable, texts))
    from gfxflow.binary.names import demangle_all

    distinct = list(dict.fromkeys(texts))  # a function may have many rows, and a long name
    labels = dict(zip(distinct, fitted(demangle_all(distinct), _NAME_COLUMNS[column]), strict=True))
    return [labels[text] for text in texts]


def _is_count(column: str, values: Sequence[object]) -> bool:
    return column not in ADDRESS_COLUMNS and any(type(value) in (int, float) for value in values)
