"""Writing the text of LLVM IR.

>>> ir = IrWriter({})
>>> ir.stem = "v0.1a00"
>>> total = ir.binary("add", IrValue("i32", "%x"), number(4))
>>> ir.lines
['  %v0.1a00 = add i32 %x, 4']
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

PURE = "nounwind willreturn memory(none)"
"""The attributes of empty assembly that only hides a value from the optimiser."""

_PLAIN_NAME = re.compile(rb"[A-Za-z_$.][\w$.]*")
_ESCAPES = [chr(b) if 32 <= b < 127 and chr(b) not in '"\\' else f"\\{b:02X}" for b in range(256)]
_SUFFIXES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}


class IrValue(NamedTuple):
    type: str
    text: str
    constant: int | None = None

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def width(self) -> int:
        """Of an integer."""
        return int(self.type[1:])


def number(value: int, width: int = 32) -> IrValue:
    value &= (1 << width) - 1
    text = ("false", "true")[value] if width == 1 else str(value - (value >> width - 1 << width))
    return IrValue(f"i{width}", text, value)


def pointer_type(space: int) -> str:
    return f"ptr addrspace({space})" if space else "ptr"


def quoted(data: bytes) -> str:
    return f'"{"".join([_ESCAPES[byte] for byte in data])}"'


def global_name(name: str) -> str:
    data = name.encode(errors="surrogateescape")
    return f"@{name if _PLAIN_NAME.fullmatch(data) else quoted(data)}"


def suffix_of(type: str) -> str:
    """Return a type as the name of an intrinsic spells it."""
    count, _, element = type.strip("<>").rpartition(" x ")
    return f"v{count}" * bool(count) + _SUFFIXES.get(element, element)


class IrWriter:
    """Appends to ``lines``, and names each value after ``stem``."""

    def __init__(self, declarations: dict[str, str]) -> None:
        self.lines: list[str] = []
        self.declarations = declarations
        self.label, self.stem = "entry", "start"
        self._uses: dict[str, int] = {}

    def name(self, stem: str) -> str:
        uses = self._uses[stem] = self._uses.get(stem, -1) + 1
        return f"{stem}.{uses}" if uses else stem

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def value(self, type: str, text: str) -> IrValue:
        name = f"%{self.name(self.stem)}"
        self.lines.append(f"  {name} = {text}")
        return IrValue(type, name)

    def binary(self, op: str, a: IrValue, b: IrValue) -> IrValue:
        return self.value(a.type, f"{op} {a.type} {a.text}, {b.text}")

    def compare(self, op: str, a: IrValue, b: IrValue) -> IrValue:
        return self.value("i1", f"{op} {a.type} {a.text}, {b.text}")

    def cast(self, op: str, value: IrValue, type: str) -> IrValue:
        return value if value.type == type else self.value(type, f"{op} {value} to {type}")

    def resized(self, value: IrValue, width: int) -> IrValue:
        if value.constant is not None:
            return number(value.constant, width)
        return self.cast("zext" if width > value.width else "trunc", value, f"i{width}")

    def select(self, flag: IrValue, then: IrValue, otherwise: IrValue) -> IrValue:
        if flag.constant is not None:
            return then if flag.constant else otherwise
        return self.value(then.type, f"select {flag}, {then}, {otherwise}")

    def phi(self, *ways: tuple[IrValue, str]) -> IrValue:
        type = ways[0][0].type
        return self.value(type, f"phi {type} " + ", ".join(f"[{v.text}, %{at}]" for v, at in ways))

    def call(self, type: str, intrinsic: str, *args: IrValue) -> IrValue:
        name = f"@llvm.{intrinsic}"
        if name not in self.declarations:
            self.declarations[name] = f"declare {type} {name}({', '.join(a.type for a in args)})"
        text = f"call {type} {name}({', '.join(map(str, args))})"
        if type != "void":
            return self.value(type, text)
        self.do(text)
        return IrValue(type, "")

    def overloaded(self, intrinsic: str, first: IrValue, *others: IrValue) -> IrValue:
        """Call one that gives its first argument's type, and is named for it."""
        return self.call(first.type, f"{intrinsic}.{suffix_of(first.type)}", first, *others)

    def packed(self, words: Sequence[IrValue], type: str | None = None) -> IrValue:
        """Return words as a vector, or as another type of their size."""
        whole = words[0]
        if len(words) > 1:
            whole = IrValue(f"<{len(words)} x i32>", "poison")
            for n, word in enumerate(words):
                whole = self.value(whole.type, f"insertelement {whole}, {word}, i32 {n}")
        return self.cast("bitcast", whole, type or whole.type)

    def unpacked(self, whole: IrValue, count: int) -> list[IrValue]:
        if count == 1:
            return [self.cast("bitcast", whole, "i32")]
        vector = self.cast("bitcast", whole, f"<{count} x i32>")
        return [self.value("i32", f"extractelement {vector}, i32 {n}") for n in range(count)]

    def only_if(self, flag: IrValue, make: Callable[[], IrValue | None]) -> IrValue | None:
        """Branch round some code. Where it does not run, its result is 0."""
        if flag.constant == 1:
            return make()
        before, then, after = self.label, self.name("then"), self.name("endif")
        self.do(f"br {flag}, label %{then}, label %{after}")
        self.start(then)
        result, last = make(), self.label
        self.do(f"br label %{after}")
        self.start(after)
        return result and self.phi((result, last), (number(0, result.width), before))
