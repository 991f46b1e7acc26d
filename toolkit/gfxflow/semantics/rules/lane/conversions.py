"""Conversions between floats and integers, alone and packed."""

import re
from functools import partial

from gfxflow.semantics.assignments import Assignment
from gfxflow.semantics.expressions import Expr, concat, constant
from gfxflow.semantics.floats import Denormals, FloatFormat, Floats, Rounding
from gfxflow.semantics.floats import FloatFunction as F
from gfxflow.semantics.operands import Function, Kind, NoRule, Operands, Rule, typed

_TYPE = "b?f16|f32|f64|[iu]16|[iu]32|fp8|bf8"
_CONVERSION = re.compile(
    rf"[sv]_cvt_((?P<how>pk|pkrtz|pk_rtz|norm|pknorm|flr|rpi)_)?(?P<to>{_TYPE})_(?P<of>{_TYPE})"
)
_SMALL = ("fp8", "bf8")
_F16, _F32, _F64 = FloatFormat.F16, FloatFormat.F32, FloatFormat.F64
_SINGLE = Floats(_F32)
_EXACT = Floats(_F64, Rounding.NEAREST, Denormals.KEPT)
_ONE_HALF = constant(0x3FE << 52, 64)


def rule_for(op: str) -> Rule | None:
    if op in _RULES:
        return _RULES[op]
    if not (match := _CONVERSION.fullmatch(op)):
        return None
    how, to, of = match["how"] or "", match["to"], match["of"]
    if of in _SMALL:
        return partial(_from_small, to, of, 2 if how else 1)
    if to in _SMALL:
        return partial(_to_small, to, _kind(of))
    function = partial(_converted, how, to, of)
    if how.startswith("pk"):
        return typed(lambda a, b: concat(function(a), function(b)), 32, _kind(of), _kind(of))
    result = _kind(to)
    if isinstance(result, int):
        return _ignoring_output(function, _kind(of))
    return typed(function, result, _kind(of))


def _kind(name: str) -> Kind:
    return int(name[1:]) if name[0] in "iu" else FloatFormat[name.upper()]


def _ignoring_output(function: Function, *sources: Kind) -> Rule:
    """An integer result is not scaled, and saturates whatever ``clamp`` says."""
    rule = typed(function, 32, *sources)

    def ignoring(o: Operands) -> list[Assignment]:
        o.unapplied -= {"omod", "clamp"}
        return rule(o)

    return ignoring


def _converted(how: str, to: str, of: str, value: Expr) -> Expr:
    source, result = _kind(of), _kind(to)
    if isinstance(source, int):
        if isinstance(result, int):
            raise NoRule
        return Floats(result)(F.FROM_SIGNED if of[0] == "i" else F.FROM_UNSIGNED, value)
    if not isinstance(result, int):
        if source is FloatFormat.BF16:
            return concat(constant(0, 16), value)
        rounding = Rounding.TO_ZERO if "rtz" in how else Rounding.NEAREST if how else None
        return Floats(result, rounding).converted(value, source)
    f, to_integer = Floats(source), F.TO_SIGNED if to[0] == "i" else F.TO_UNSIGNED
    if "norm" in how:
        return _normalized(value, source, signed=to[0] == "i")
    if how == "rpi":
        f, value = _EXACT, _EXACT(F.ADD, Floats(_F64).converted(value, source), _ONE_HALF)
    return f(to_integer, f(F.FLOOR, value) if how in ("flr", "rpi") else value, width=result)


def _normalized(value: Expr, source: FloatFormat, *, signed: bool) -> Expr:
    """Map [-1, 1] or [0, 1] onto 16 bits."""
    most = 0x7FFF if signed else 0xFFFF
    double = Floats(_F64).converted(value, source)
    scaled = _EXACT(F.MUL, double, _EXACT(F.FROM_SIGNED, constant(most)))
    whole = _EXACT(F.TO_SIGNED if signed else F.TO_UNSIGNED, _EXACT(F.RNDNE, scaled), width=16)
    return whole.eq(0x8000).select(constant(0x8001, 16), whole) if signed else whole


def _from_small(to: str, of: str, count: int, o: Operands) -> list[Assignment]:
    source = o.source(0, 16) if count == 2 else o.source(0, 32) >> 8 * o.modifier("byte_sel")
    result, format = FloatFormat[to.upper()], FloatFormat.named(of, o.setting.traits)
    widen = Floats(result, denormals=Denormals.KEPT).converted
    parts = [widen(part, format) for part in source.fields(8)[:count]]
    return o.write(concat(*parts) if count == 2 else parts[0])


def _to_small(to: str, source: Kind, o: Operands) -> list[Assignment]:
    assert isinstance(source, FloatFormat)
    if source.width == 16:
        parts = [o.with_sign(part, 0) for part in o.source(0, 32).fields(16)]
    else:
        parts = [o.source(n, source) for n in (0, 1)]
    narrow = Floats(FloatFormat.named(to, o.setting.traits), Rounding.NEAREST).converted
    return o.write(concat(*[narrow(part, source) for part in parts]))


def _from_byte(number: int) -> Rule:
    return typed(lambda a: _SINGLE(F.FROM_UNSIGNED, a.bits(8 * number, 8)), _F32, 32)


def _sixteenths(a: Expr) -> Expr:
    return _SINGLE(F.LDEXP, _SINGLE(F.FROM_SIGNED, a.bits(0, 4)), constant(-4))


def _packed_halves(*halves: Expr) -> Expr:
    """They pass as floats, so the mode may flush them."""
    return concat(*[Floats(_F16).converted(half, _F16) for half in halves])


def _exponent(format: FloatFormat, width: int) -> Rule:
    return _ignoring_output(partial(Floats(format), F.FREXP_EXP, width=width), format)


_RULES: dict[str, Rule] = {
    **{f"v_cvt_f32_ubyte{number}": _from_byte(number) for number in range(4)},
    "v_cvt_off_f32_i4": typed(_sixteenths, _F32, 32),
    "s_cvt_hi_f32_f16": typed(lambda a: _SINGLE.converted(a.bits(16, 16), _F16), _F32, 32),
    "v_pack_b32_f16": typed(_packed_halves, 32, _F16, _F16),
    "v_frexp_exp_i16_f16": _exponent(_F16, 16),
    "v_frexp_exp_i32_f32": _exponent(_F32, 32),
    "v_frexp_exp_i32_f64": _exponent(_F64, 32),
}
