"""What is known of the types of a function's arguments, from its name or its metadata."""

import re
from typing import NamedTuple

from gfxflow.binary.names import demangle

_NUMBERS = {
    r"(hip_)?bfloat16|__bf16": "bfloat16",
    r"(__)?half|_Float16": "float16",
    r"float": "float32",
    r"double": "float64",
    r"bool": "bool",
    r"unsigned char|uchar": "uint8",
    r"unsigned short|ushort": "uint16",
    r"unsigned long( long)?|ulong": "uint64",
    r"unsigned int|uint": "uint32",
    r"signed char": "int8",
    r"short": "int16",
    r"long( long)?": "int64",
    r"int": "int32",
}
_WRAPPER = re.compile(r"[\w:]*(?:complex|HIP_vector_type)<([\w ]+)(?:, \w+)?>")
_QUALIFIER = re.compile(r"\b(const|volatile|(__)?restrict|AS\d+)\b")


class Declared(NamedTuple):
    dtype: str | None = None
    """NumPy's name for the number that it is, or that it points at."""
    is_pointer: bool = False


def declared(text: str | None) -> Declared:
    """Read a type as C++ or OpenCL spells it.

    >>> declared("std::complex<float> const*"), declared("void**")
    (Declared(dtype='float32', is_pointer=True), Declared(dtype=None, is_pointer=True))
    """
    plain = _QUALIFIER.sub("", text or "").strip()
    is_pointer = plain.endswith(("*", "&"))
    plain = _WRAPPER.sub(r"\1", plain[: -1 if is_pointer else None].strip())
    found = (name for pattern, name in _NUMBERS.items() if re.fullmatch(rf"({pattern})\d*", plain))
    return Declared(next(found, None), is_pointer)


def parameter_types(symbol: str) -> list[str]:
    """Return those of a mangled name, and none for any other.

    >>> parameter_types("_Z4axpyILi2ELi3EEvfPKdPi")
    ['float', 'double const*', 'int*']
    """
    name = demangle(symbol).removesuffix(" const")
    types: list[str] = []
    depth, end = 0, len(name) - 1
    for at in range(end, -1, -1) if name.endswith(")") else ():
        depth += (name[at] in ")>]}") - (name[at] in "(<[{")
        if depth == 0 or (depth == 1 and name[at] == ","):
            types.insert(0, name[at + 1 : end].strip())
            end = at
        if depth == 0:
            return [each for each in types if each]
    return []
