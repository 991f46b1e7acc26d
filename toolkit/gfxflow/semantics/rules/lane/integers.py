"""Vector integer arithmetic that comes in several widths, may be packed, and may saturate."""

import re
from collections.abc import Callable
from functools import partial, reduce

from gfxflow.semantics.assignments import Assignment
from gfxflow.semantics.expressions import Expr, Op, concat, constant
from gfxflow.semantics.operands import SOURCES, Function, NoRule, Operands, Rule
from gfxflow.semantics.rules.arithmetic import extended, saturated

_SIZED = re.compile(r"v_(?P<packed>pk_)?(?P<name>\w+?)_(?P<kind>[iub])(?P<width>16|32)")
_WIDENING = re.compile(r"v_(mul|mad)_[iu]32_(?P<kind>[iu])(?P<width>16|24)")
_DOT = re.compile(r"v_dot\dc?_(?P<result>[iu])32_(?P<kind>i|u|iu)(?P<width>\d+)")

_SUMS: dict[str, Function] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "subrev": lambda a, b: b - a,
    "mad": lambda a, b, c: a * b + c,
    "mad_legacy": lambda a, b, c: a * b + c,
}
"""These saturate under ``clamp``."""

_OTHERS: dict[str, Function] = {
    "mul_lo": lambda a, b: a * b,
    "lshlrev": lambda n, a: a << n.zext(32),
    "lshrrev": lambda n, a: a >> n.zext(32),
    "ashrrev": lambda n, a: a.sar(n.zext(32)),
}


def orderings(least: Function, most: Function) -> dict[str, Function]:
    """Return the operations that are made of a minimum and a maximum."""
    return {
        "min": least,
        "max": most,
        "min3": lambda a, b, c: least(least(a, b), c),
        "max3": lambda a, b, c: most(most(a, b), c),
        "minmax": lambda a, b, c: most(least(a, b), c),
        "maxmin": lambda a, b, c: least(most(a, b), c),
        "med3": lambda a, b, c: most(least(a, b), least(most(a, b), c)),
    }


_ORDERINGS = {
    "i": orderings(lambda a, b: a.with_(Op.SMIN, b), lambda a, b: a.with_(Op.SMAX, b)),
    "u": orderings(lambda a, b: a.with_(Op.UMIN, b), lambda a, b: a.with_(Op.UMAX, b)),
    "b": {},
}


def rule_for(op: str) -> Rule | None:
    if op in _RULES:
        return _RULES[op]
    if match := _WIDENING.fullmatch(op):
        return partial(_multiply, int(match["width"]), match["kind"] == "i")
    if match := _DOT.fullmatch(op):
        return partial(_dot, int(match["width"]), match["kind"], match["result"] == "i")
    if not (match := _SIZED.fullmatch(op)):
        return None
    name, kind, width = match["name"], match["kind"], int(match["width"])
    if name in _SUMS:
        function = partial(_clamped, _SUMS[name], kind == "i")
    elif name.startswith("add_") and (pick := _ORDERINGS[kind].get(name[4:])):
        function = partial(_add_and_pick, pick, kind == "i")
    elif plain := _OTHERS.get(name) or _ORDERINGS[kind].get(name):
        function = partial(_unclamped, plain)
    else:
        return None
    return partial(_packed if match["packed"] else _single, function, width)


_Sized = Callable[[Operands, list[Expr]], Expr]


def _single(function: _Sized, width: int, o: Operands) -> list[Assignment]:
    return o.write(function(o, [o.source(n, width) for n, r in enumerate(SOURCES) if r in o]))


def _packed(function: _Sized, width: int, o: Operands) -> list[Assignment]:
    sources = [o.packed_source(n, width) for n, role in enumerate(SOURCES) if role in o]
    return o.write(concat(*[function(o, list(half)) for half in zip(*sources, strict=True)]))


def _unclamped(function: Function, _: Operands, sources: list[Expr]) -> Expr:
    return function(*sources)


def _clamped(function: Function, signed: bool, o: Operands, sources: list[Expr]) -> Expr:
    if not o.modifier("clamp"):
        return function(*sources)
    exact = function(*[extended(source, 64, signed=signed) for source in sources])
    return saturated(exact, sources[-1].width, signed=signed)


def _add_and_pick(pick: Function, signed: bool, _: Operands, sources: list[Expr]) -> Expr:
    a, b, c = sources
    total = extended(a, 64, signed=signed) + extended(b, 64, signed=signed)
    return pick(saturated(total, c.width, signed=signed), c)


def _multiply(width: int, signed: bool, o: Operands) -> list[Assignment]:
    factors = [o.source(n, 16) if width == 16 else o.source(n, 32).bits(0, width) for n in (0, 1)]
    sources = [extended(factor, 32, signed=signed) for factor in factors]
    if "src2" in o:
        return o.write(_clamped(_SUMS["mad"], signed, o, [*sources, o.source(2, 32)]))
    return o.write(_clamped(_OTHERS["mul_lo"], signed, o, sources))


def _dot(width: int, kind: str, signed: bool, o: Operands) -> list[Assignment]:
    size = 64 if o.modifier("clamp") else 32
    signs = o.modifier("neg_lo") if kind == "iu" else 0b11 * (kind == "i")
    if signs >> 2:
        raise NoRule
    a, b = (
        [extended(part, size, signed=bool(signs >> n & 1)) for part in _factor(o, n, width)]
        for n in (0, 1)
    )
    total = reduce(
        Expr.__add__, map(Expr.__mul__, a, b), extended(o.source(2, 32), size, signed=signed)
    )
    return o.write(total if size == 32 else saturated(total, 32, signed=signed))


def _factor(o: Operands, position: int, width: int) -> list[Expr]:
    is_packed = width == 16 and o.instruction.format == "VOP3P"
    return list(o.packed_source(position, 16)) if is_packed else unpacked(o, position, width)


def unpacked(o: Operands, position: int, width: int) -> list[Expr]:
    """Return the elements of a source that has no ``op_sel`` to pick them."""
    source = o.source(position, 32)
    if width == 16 and 0 < (source.constant or 0) < 1 << 16:
        raise NoRule  # some targets repeat an inline constant in the upper half
    return source.fields(width)


def _distance(a: Expr, b: Expr, size: int) -> Expr:
    return (a.with_(Op.UMAX, b) - a.with_(Op.UMIN, b)).zext(size)


def _sum_of_distances(width: int, shift: int, masks: bool, o: Operands) -> list[Assignment]:
    """With ``masks``, a part of the second source that is 0 does not count."""
    (a, b, c), size = o.sources(), 64 if o.modifier("clamp") else 32
    parts = [
        y.eq(0).select(constant(0, size), _distance(x, y, size)) if masks else _distance(x, y, size)
        for x, y in zip(a.fields(width), b.fields(width), strict=True)
    ]
    total = (reduce(Expr.__add__, parts) << constant(shift)) + c.zext(size)
    return o.write(total if size == 32 else saturated(total, 32, signed=False))


def _averages(o: Operands) -> list[Assignment]:
    columns = zip(*(source.fields(8) for source in o.sources()), strict=True)
    sums = (a.zext(32) + b.zext(32) + (c.zext(32) & 1) for a, b, c in columns)
    return o.write(concat(*[total.bits(1, 8) for total in sums]))


_RULES: dict[str, Rule] = {
    "v_sad_u8": partial(_sum_of_distances, 8, 0, False),
    "v_sad_hi_u8": partial(_sum_of_distances, 8, 16, False),
    "v_sad_u16": partial(_sum_of_distances, 16, 0, False),
    "v_sad_u32": partial(_sum_of_distances, 32, 0, False),
    "v_msad_u8": partial(_sum_of_distances, 8, 0, True),
    "v_lerp_u8": _averages,
}
