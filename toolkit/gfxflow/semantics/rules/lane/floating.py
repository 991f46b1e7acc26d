"""Floating-point arithmetic and comparisons: scalar, vector, packed and of mixed formats."""

import re
from collections.abc import Callable
from functools import partial

from gfxflow.machine.registers import VCC_LO
from gfxflow.semantics.assignments import Assignment
from gfxflow.semantics.expressions import Expr, Op, concat, constant
from gfxflow.semantics.floats import Denormals, FloatFormat, Floats, Rounding
from gfxflow.semantics.floats import FloatFunction as F
from gfxflow.semantics.operands import SOURCES, NoRule, Operands, Rule, set_scc, typed
from gfxflow.semantics.rules.lane.integers import orderings, unpacked
from gfxflow.semantics.rules.lane.vector import compare

_FORMAT = "(?P<format>b?f16|f32|f64)"
_ARITHMETIC = re.compile(rf"(s|v|v_s)_(?P<packed>pk_)?(?P<name>(?!s_)\w+?)(_num)?_{_FORMAT}")
_COMPARISON = re.compile(rf"(?P<unit>[sv])_cmpx?_(?P<name>[a-z]+)_{_FORMAT}")
_MIXED = re.compile(rf"v_(?P<name>fma|mad)_mix(?P<half>lo|hi|_f32)(_{_FORMAT})?")
_DOT = re.compile(r"v_dot\d(c|acc)?_(?P<result>f32|b?f16)_(?P<a>b?f16|fp8|bf8)(_(?P<b>fp8|bf8))?")

_F32 = FloatFormat.F32
_INLINE_CONSTANTS = {
    FloatFormat.F16: {0x3800, 0x3C00, 0x4000, 0x4400},
    FloatFormat.BF16: {0x3F00, 0x3F80, 0x4000, 0x4080},
}
"""Those that stand for the same number in every format, less their signs."""

FloatRule = Callable[..., Expr]
"""Takes the `Floats` to compute with, and then the sources."""


def _doing(function: F) -> FloatRule:
    return lambda f, *sources: f(function, *sources)


def _approximating(function: F) -> FloatRule:
    """In single precision, these know no denormals."""
    return lambda f, a: (_flushing(f) if f.format is _F32 else f)(function, a)


def _flushing(f: Floats) -> Floats:
    return Floats(f.format, denormals=Denormals.FLUSHED)


def _unfused(f: Floats, a: Expr, b: Expr, c: Expr) -> Expr:
    return _flushing(f)(F.ADD, _flushing(f)(F.MUL, a, b), c)


def _has_zero(f: Floats, a: Expr, b: Expr) -> Expr:
    zero = constant(0, a.width)
    return f(F.EQUAL, a, zero, width=1) | f(F.EQUAL, b, zero, width=1)


def _legacy_product(f: Floats, a: Expr, b: Expr) -> Expr:
    """Zero times anything is zero."""
    return _has_zero(f, a, b).select(constant(0), f(F.MUL, a, b))


def _legacy_fma(f: Floats, a: Expr, b: Expr, c: Expr) -> Expr:
    return _has_zero(f, a, b).select(f.converted(c, f.format), f(F.FMA, a, b, c))


def _legacy_unfused(f: Floats, a: Expr, b: Expr, c: Expr) -> Expr:
    return _flushing(f)(F.ADD, _legacy_product(_flushing(f), a, b), c)


def _ordering(name: str, least: F, most: F) -> FloatRule:
    return lambda f, *sources: orderings(partial(f, least), partial(f, most))[name](*sources)


def _median(f: Floats, a: Expr, b: Expr, c: Expr) -> Expr:
    ordered = orderings(partial(f, F.MIN), partial(f, F.MAX))
    has_nan = f(F.UNORDERED, a, b, width=1) | f(F.UNORDERED, c, c, width=1)
    top, most = ordered["max3"](a, b, c), ordered["max"]
    others = f(F.EQUAL, top, b, width=1).select(most(a, c), most(a, b))
    return has_nan.select(
        ordered["min3"](a, b, c), f(F.EQUAL, top, a, width=1).select(most(b, c), others)
    )


def _by_name(functions: dict[str, FloatRule]) -> dict[str, FloatRule]:
    return {name: function for names, function in functions.items() for name in names.split()}


_DIRECT = (F.ADD, F.MUL, F.FLOOR, F.CEIL, F.TRUNC, F.RNDNE, F.FRACT, F.FREXP_MANT, F.DIV_FIXUP)
_FUNCTIONS = _by_name(
    {
        **{str(f): _doing(f) for f in (*_DIRECT, F.SIN, F.COS, F.TANH)},
        **{str(f): _approximating(f) for f in (F.RCP, F.RSQ, F.SQRT, F.EXP, F.LOG)},
        **{
            name: _ordering(name, F.MIN, F.MAX)
            for name in ("min", "max", "min3", "max3", "minmax", "maxmin")
        },
        **{
            name.replace("min", "minimum").replace("max", "maximum"): _ordering(
                name, F.MINIMUM, F.MAXIMUM
            )
            for name in ("min", "max", "min3", "max3", "minmax", "maxmin")
        },
        "sub": lambda f, a, b: f(F.ADD, a, f.negated(b)),
        "subrev": lambda f, a, b: f(F.ADD, b, f.negated(a)),
        "fma fmac fmaak fmamk": _doing(F.FMA),
        "mad mac madak madmk": _unfused,
        "med3": _median,
        "rcp_iflag": _approximating(F.RCP),
    }
)
_LEGACY_F32 = _by_name(
    {
        "mul_legacy": _legacy_product,
        "fma_legacy fmac_legacy": _legacy_fma,
        "mad_legacy mac_legacy": _legacy_unfused,
    }
)
"""In half precision, ``legacy`` only says what becomes of the destination's other half."""


def _test(function: F) -> FloatRule:
    return lambda f, a, b: f(function, a, b, width=1)


def _reversed_test(function: F) -> FloatRule:
    return lambda f, a, b: f(function, b, a, width=1)


def _less_or_greater(f: Floats, a: Expr, b: Expr) -> Expr:
    return f(F.LESS, a, b, width=1) | f(F.LESS, b, a, width=1)


_RELATIONS: dict[str, FloatRule] = {
    "lt": _test(F.LESS),
    "le": _test(F.AT_MOST),
    "eq": _test(F.EQUAL),
    "u": _test(F.UNORDERED),
    "gt": _reversed_test(F.LESS),
    "ge": _reversed_test(F.AT_MOST),
    "lg": _less_or_greater,
    "f": lambda *_: constant(0, 1),
}
_NEGATIONS = {"o": "u", "tru": "f"} | {f"n{name}": name for name in _RELATIONS}


def rule_for(op: str) -> Rule | None:
    if match := _COMPARISON.fullmatch(op):
        return partial(_compare, match["name"], _format(match), match["unit"] == "s")
    if match := _MIXED.fullmatch(op):
        narrow = FloatFormat[(match["format"] or "f16").upper()]
        return partial(_mixed, _FUNCTIONS[match["name"]], narrow, match["half"])
    if match := _DOT.fullmatch(op):
        return partial(_dot, match["result"], match["a"], match["b"] or match["a"])
    if not (match := _ARITHMETIC.fullmatch(op)):
        return None
    name, format = match["name"], _format(match)
    if name in _SPECIAL:
        return _SPECIAL[name](Floats(format))
    if format is _F32:
        function = _FUNCTIONS.get(name) or _LEGACY_F32.get(name)
    else:
        function = _FUNCTIONS.get(name.removesuffix("_legacy"))
    return function and partial(_packed if match["packed"] else _single, function, format)


def _format(match: re.Match[str]) -> FloatFormat:
    return FloatFormat[match["format"].upper()]


def _single(function: FloatRule, format: FloatFormat, o: Operands) -> list[Assignment]:
    sources = [o.source(n, format) for n, role in enumerate(SOURCES) if role in o]
    return o.write(o.finished(function(Floats(format), *sources), format))


def _packed(function: FloatRule, format: FloatFormat, o: Operands) -> list[Assignment]:
    if o.instruction.format != "VOP3P":
        unpacked(o, 0, format.width)  # which refuses the same constants
    sources = [o.packed_source(n, format) for n, role in enumerate(SOURCES) if role in o]
    halves = (function(Floats(format), *half) for half in zip(*sources, strict=True))
    return o.write(concat(*[o.finished(half, format) for half in halves]))


def _compare(name: str, format: FloatFormat, is_scalar: bool, o: Operands) -> list[Assignment]:
    f, a = Floats(format), o.source(0, format)
    o.unapplied.discard("clamp")  # it only raises an exception
    if name == "class":
        classes = o.source(1, min(format.width, 32)).zext(32)
        holds = (classes >> f(F.CLASSIFY, a, width=32)).bits(0, 1)
    else:
        holds = _RELATIONS[_NEGATIONS.get(name, name)](f, a, o.source(1, format))
        holds = ~holds if name in _NEGATIONS else holds
    return [set_scc(holds)] if is_scalar else compare(o, holds)


def _mixed(function: FloatRule, narrow: FloatFormat, half: str, o: Operands) -> list[Assignment]:
    """``op_sel_hi`` says which sources are narrow, and ``op_sel`` which half holds them."""
    sources, picked, are_narrow = [], o.modifier("op_sel"), o.modifier("op_sel_hi")
    for n, source in enumerate(o.sources()):
        if source.constant and source.constant & ~narrow.sign not in _INLINE_CONSTANTS[narrow]:
            raise NoRule  # the decoder keeps only 16 bits of a literal
        if source.constant or are_narrow >> n & 1:
            low = 0 if source.constant else 16 * (picked >> n & 1)
            source = Floats(_F32).converted(source.bits(low, 16), narrow)
        sources.append(o.with_sign(source, n))
    value = function(Floats(_F32), *sources)
    if half == "_f32":
        return o.write(o.finished(value, _F32))
    value = o.finished(Floats(narrow).converted(value, _F32), narrow)
    return o.write(o.whole("dst").with_bits(16 * (half == "hi"), value))


def _dot(result_name: str, a_name: str, b_name: str, o: Operands) -> list[Assignment]:
    """The products are added in turn, as the manuals have it. They give no bound on the error."""
    result = FloatFormat[result_name.upper()]
    exact, flushed = (
        Floats(_F32, Rounding.NEAREST, d) for d in (Denormals.KEPT, Denormals.FLUSHED)
    )
    is_packed = o.instruction.format == "VOP3P"
    factors = []
    for n, name in enumerate((a_name, b_name)):
        format = FloatFormat.named(name, o.setting.traits)
        if format.width == 16 and is_packed:
            parts = list(o.packed_source(n, format))
        else:
            parts = [o.with_sign(part, n) for part in unpacked(o, n, format.width)]
        factors.append([exact.converted(part, format) for part in parts])
    total = o.source(2, result)
    if o.modifier("neg_hi") >> 2 or (factors[0][2:] and o.modifier("neg_lo") & 0b11):
        raise NoRule
    total = total ^ result.sign if o.modifier("neg_lo") >> 2 else total
    total = total if result is _F32 else exact.converted(total, result)
    for a, b in zip(*factors, strict=True):
        total = flushed(F.FMA, a, b, total)
    o.unapplied.discard("clamp")
    narrow = Floats(result, Rounding.NEAREST, Denormals.KEPT)
    return o.write(total if result is _F32 else narrow.converted(total, _F32))


def _div_scale(f: Floats, o: Operands) -> list[Assignment]:
    value, *operands = (o.source(n, f.format) for n in range(3))
    scaled = o.finished(f(F.DIV_SCALE, value, *operands), f.format)
    return o.write(scaled) + o.write_mask(f(F.DIV_RESCALES, *operands, width=1), "sdst")


def _div_fmas(f: Floats, o: Operands) -> list[Assignment]:
    rescales = Expr(Op.MASK_BIT, 1, (o.wave_mask(VCC_LO),))
    value = f(F.DIV_FMAS, *[o.source(n, f.format) for n in range(3)], rescales)
    return o.write(o.finished(value, f.format))


def _with_integer(function: F, f: Floats) -> Rule:
    width = min(f.format.width, 32)
    return typed(lambda a, n: f(function, a, n.sext(32)), f.format, f.format, width)


_SPECIAL: dict[str, Callable[[Floats], Rule]] = {
    "div_scale": lambda f: partial(_div_scale, f),
    "div_fmas": lambda f: partial(_div_fmas, f),
    "ldexp": partial(_with_integer, F.LDEXP),
    "trig_preop": partial(_with_integer, F.TRIG_PREOP),
}
