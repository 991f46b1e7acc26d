"""A kernel's arguments as they are typed on a command line."""

import math
import re
from contextlib import suppress

import ml_dtypes
import numpy as np

from gfxflow.errors import Error
from gfxflow.files import note_input

MOST_BUFFER_BYTES = 1 << 36

_TYPES = {
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
_TYPED = re.compile(r"(?P<type>\w+)(\[(?P<shape>[\dx]+)\])?(:(?P<values>.*))?")
_FORMS = "FILE.npy, f32[1024], i32[4]:1,2,3,4, i32:5, a number, null, hex:00ff, or {A B ...}"


def parse_argument(text: str) -> object:
    """Return the value that ``fn.run`` takes for a text.

    >>> parse_argument("u8[3]:7"), parse_argument("{f32:0.5 null}")
    (array([7, 7, 7], dtype=uint8), (np.float32(0.5), None))
    """
    text = text.strip()
    if text.lower().endswith(".npy"):
        return _loaded(text)
    if text.startswith("{") and text.endswith("}") and "{" not in text[1:]:
        return tuple(map(parse_argument, text[1:-1].split()))
    if text == "null":
        return None
    try:
        if text.startswith("hex:"):
            return bytes.fromhex(text.removeprefix("hex:"))
        match = _TYPED.fullmatch(text)
        if match and match["type"] in _TYPES and (match["shape"] or match["values"]):
            return _typed(_TYPES[match["type"]], match["shape"], match["values"])
        return _number(text)
    except OverflowError:
        raise Error(f"argument {text}: a value does not fit its type") from None
    except ValueError:
        raise Error(
            f"argument {text}: write it as {_FORMS}; the types are {' '.join(_TYPES)}"
        ) from None


def _number(text: str) -> float:
    with suppress(ValueError):
        return int(text, 16 if "0x" in text.lower() else 10)
    return float(text)


def _typed(dtype: np.dtype, shape: str | None, values: str | None) -> object:
    numbers = [_number(value) for value in (values or "0").split(",")]
    if dtype.kind in "iu" and any(isinstance(number, float) for number in numbers):
        raise OverflowError
    with np.errstate(over="ignore"):
        given = np.array(numbers, dtype)
    if shape is None:
        return given.reshape(())[()]
    sizes = [int(size) for size in shape.split("x")]
    if math.prod(sizes) * dtype.itemsize > MOST_BUFFER_BYTES:
        raise Error(f"a buffer of shape {shape} is over {MOST_BUFFER_BYTES >> 30} GiB, the limit")
    return np.full(sizes, given[0], dtype) if len(given) == 1 else given.reshape(sizes)


def _loaded(path: str) -> np.ndarray:
    note_input(path)
    try:
        # The mapping checks the header against the file's size before any memory is taken.
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise Error(f"{path}: not an array that NumPy saved: {error}") from None
