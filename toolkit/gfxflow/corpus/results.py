"""What is known of one object, in the form in which it travels and waits to be written."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import zstandard

from gfxflow.corpus.hashing import compact
from gfxflow.corpus.schema import Cause, Outcome
from gfxflow.errors import Error, FormatError, UnsupportedError

Rows = Sequence[Sequence[Any]]

_ANALYSIS_LAYERS: tuple[str, ...] = (
    "machine",
    "binary",
    "isa",
    "semantics",
    "flow",
    "proof",
    "checks",
)
_ANALYSIS_LAYERS += ("patch", "corpus")


class Extras(NamedTuple):
    """What a scan does only when it is asked."""

    verify: bool = False
    code: bool = False
    rules: Sequence[Sequence[Any]] = ()
    """Those to patch each object with, as plain values."""


NO_EXTRAS = Extras()


class Result(NamedTuple):
    """`facts` has columns of `objects`, and `details` each other `ResultTable`, `squeezed`.

    A result is `transient` if it tells of the machine, so that another try may give another.
    """

    facts: Mapping[str, Any]
    details: bytes = b""
    transient: bool = False


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, unicode_errors="backslashreplace")
    return packed


def unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed)


class ResultTable(NamedTuple):
    """An object's rows in the forms that the writer needs, since it works alone."""

    columns: Sequence[Sequence[Any]]
    compact_rows: bytes

    @classmethod
    def of(cls, rows: Rows) -> "ResultTable":
        return cls([*zip(*rows, strict=True)], compact(rows))


def squeezed(packed: bytes) -> bytes:
    """Long names repeat, so rows shrink manyfold on their way through pipes and the journal."""
    return zstandard.compress(packed, 1)


def unsqueezed(details: bytes) -> bytes:
    return zstandard.decompress(details) if details else pack({})


def failure(cause: Cause, message: str, outcome: Outcome = Outcome.ERROR) -> dict[str, Any]:
    return {"outcome": outcome, "reason": cause, "message": message}


def mishap(cause: Cause, message: str) -> Result:
    return Result(failure(cause, message), transient=True)


def refusal(error: Exception, source: str) -> dict[str, Any]:
    """The facts for an exception. They do not repeat the source, which has its own column."""
    if isinstance(error, MemoryError):
        return failure(Cause.OUT_OF_MEMORY, "there was not enough memory")
    if not isinstance(error, Error):
        import traceback

        # An exception's own text may hold a memory address.
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{place.name} ({Path(place.filename).name})"
        return failure(Cause.INTERNAL, f"a bug in gfxflow: {type(error).__name__} in {where}")
    message = str(error)
    for prefix in (source, repr(source)[1:-1]):
        if message.startswith(prefix):
            message = message.removeprefix(prefix).removeprefix(":").lstrip()
            break
    if isinstance(error, UnsupportedError):
        return failure(Cause.FORMAT, message, Outcome.UNSUPPORTED)
    return failure(Cause.DAMAGED if isinstance(error, FormatError) else Cause.UNREADABLE, message)


@cache
def analyser_id() -> str:
    """A hash of the code that makes results: two checkouts of one version may differ."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for layer in _ANALYSIS_LAYERS:
        for path in sorted((root / layer).rglob("*.*")):
            if path.suffix in (".py", ".json"):
                digest.update(path.read_bytes())
    return digest.hexdigest()
