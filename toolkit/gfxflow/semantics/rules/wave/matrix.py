"""Dense matrix products: CDNA's MFMA, and WMMA. They write every lane, whatever exec is."""

import re
from functools import partial

from gfxflow.machine.traits import Family
from gfxflow.semantics.assignments import Assignment, Registers
from gfxflow.semantics.expressions import LANE, Expr, Op, concat, constant
from gfxflow.semantics.floats import FloatFormat, Floats
from gfxflow.semantics.matrices import Element, Integers, MatrixProduct
from gfxflow.semantics.operands import NoRule, Operands, Rule

_INPUT = "b?f16|f32|f64|i8|iu[48]|fp8|bf8|f8f6f4"
_PRODUCT = re.compile(
    r"v_(?P<unit>mfma|wmma)_(?P<d>b?f16|[fi]32|f64)(?P<c>f32)?_(?P<size>\d+)x(?P=size)x(?P<depth>\d+)"
    rf"(_\d+b)?_?(?P<a>{_INPUT})(_(?P<b>fp8|bf8))?"
)
_PICKED_FORMATS = {0: FloatFormat.FP8, 1: FloatFormat.BF8, 4: FloatFormat.FP4}
_B_LANES = (None, LANE & 31, LANE | 32, LANE + 16, *(LANE & 15 | 16 * n for n in range(4)))
"""By ``blgp``."""


def rule_for(op: str) -> Rule | None:
    # AMD's manual and its matrix calculator lay this one's result out in different ways.
    if not (match := _PRODUCT.fullmatch(op)) or op == "v_mfma_f64_4x4x4_4b_f64":
        return None
    return partial(_mfma if match["unit"] == "mfma" else _wmma, match)


def _element(o: Operands, name: str, position: int) -> Element:
    if name == "f8f6f4":
        fields = ("cbsz", "blgp") if o.setting.wave_size == 64 else ("matrix_a_fmt", "matrix_b_fmt")
        if (format := _PICKED_FORMATS.get(o.modifier(fields[position]))) is None:
            raise NoRule
        return format
    if name.startswith("iu"):
        return Integers(int(name[2:]), bool(o.modifier("neg_lo") >> position & 1))
    if name.startswith("i"):
        return Integers(int(name[1:]), signed=True)
    return FloatFormat.named(name, o.setting.traits)


def _product(name: re.Match[str], o: Operands, rows: int, spacing: int = 1) -> MatrixProduct:
    """``spacing`` is how many items of its width each element of the result takes."""
    size, depth, lanes = int(name["size"]), int(name["depth"]), o.setting.wave_size
    names = name["a"], name["b"] or name["a"], name["c"] or name["d"], name["d"]
    a, b, c, d = (_element(o, each, n) for n, each in enumerate(names))
    if a.width != b.width:
        raise NoRule  # their orders along k differ
    blocks = o.width("dst") // (d.width * spacing) * lanes // size**2
    items = min(depth, o.width("src0") // a.width)
    return MatrixProduct(
        size, depth, blocks, (a, b, c, d), items, rows, tuple(range(lanes // size))
    )


def _factors(o: Operands) -> tuple[Expr, Expr]:
    a, b = o.whole("src0"), o.whole("src1")
    if a.op is not Op.READ or b.op is not Op.READ:
        raise NoRule
    return a, b


def _addend(o: Operands, element: Element) -> Expr:
    """A constant stands for every element."""
    addend = o.whole("src2")
    if addend.constant is None:
        return addend
    bits = constant(addend.constant, element.width)
    if isinstance(element, FloatFormat) and addend.constant >> 32 not in (0, 0xFFFFFFFF):
        # The decoder has a double for it in some operands of many registers.
        bits = Floats(element).converted(constant(addend.constant, 64), FloatFormat.F64)
    return concat(*[bits] * (addend.width // element.width))


def _each_word(value: Expr, keep: int, flip: int, width: int = 32) -> Expr:
    if not (flip or keep != -1):
        return value
    return concat(*[word & keep ^ flip for word in value.fields(width)])


def _mfma(name: re.Match[str], o: Operands) -> list[Assignment]:
    is_double = name["d"] == "f64"
    product = _product(name, o, rows=1 if is_double else 4)
    a, b, c = *_factors(o), _addend(o, product.elements[2])
    if is_double:
        o.unapplied -= {"cbsz", "abid"}
        negated = o.modifier("neg") or o.modifier("blgp")
        a, b, c = (_each_word(x, -1, (negated >> n & 1) << 63, 64) for n, x in enumerate((a, b, c)))
    elif name["a"] != "f8f6f4":
        group, chosen = 64 >> o.modifier("cbsz"), o.modifier("abid")
        a = a if group == 64 else a.from_lane((LANE & group - 1) + group * chosen)
        b = b.from_lane(lane) if (lane := _B_LANES[o.modifier("blgp")]) else b
    return _write(o, Expr(Op.MATRIX, o.width("dst"), (a, b, c), product))


def _wmma(name: re.Match[str], o: Operands) -> list[Assignment]:
    is_gfx11, is_wave64 = o.setting.traits.family is Family.GFX11, o.setting.wave_size == 64
    # On gfx11, a 16-bit result has one half of each register, and leaves the other.
    in_halves = is_gfx11 and name["d"] in ("f16", "bf16")
    product = _product(name, o, 1 if is_gfx11 else 4 if is_wave64 else 8, 1 + in_halves)
    if is_wave64 and not is_gfx11:
        product = product._replace(lane_groups=(0, 2, 1, 3))
    o.unapplied -= {"matrix_a_reuse", "matrix_b_reuse"}
    first, _, added, _ = product.elements
    a, b, c = *_factors(o), _addend(o, added)
    if isinstance(first, Integers):
        product = product._replace(saturates=bool(o.modifier("clamp")))
    else:
        low, high = o.modifier("neg_lo"), o.modifier("neg_hi")
        if (low | high) & 0b11 and first.width != 16:
            raise NoRule
        a, b = (
            _each_word(x, -1, (low >> n & 1) << 15 | (high >> n & 1) << 31)
            for n, x in enumerate((a, b))
        )
        signs = 1 << 31 | (added.width == 16) << 15
        c = _each_word(c, ~signs if high >> 2 else -1, signs * (low >> 2))
    if not in_halves:
        return _write(o, Expr(Op.MATRIX, o.width("dst"), (a, b, c), product))
    at = 16 * (o.modifier("op_sel") >> 2 & 1)
    c = concat(*[word.bits(at, 16) for word in c.fields(32)])
    halves = Expr(Op.MATRIX, c.width, (a, b, c), product).fields(16)
    words = zip(o.whole("dst").fields(32), halves, strict=True)
    return _write(o, concat(*[word.with_bits(at, half) for word, half in words]))


def _write(o: Operands, value: Expr) -> list[Assignment]:
    return [Assignment(Registers(o.register("dst") or 0, value.width // 32), value)]
