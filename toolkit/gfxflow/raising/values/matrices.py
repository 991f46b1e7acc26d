"""Matrix products, as LLVM's intrinsics."""

from __future__ import annotations

from gfxflow.machine.traits import Family, Traits
from gfxflow.raising.ir import IrValue, IrWriter, number, suffix_of
from gfxflow.raising.machines import Gpu
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.raising.values.floats import TYPES
from gfxflow.semantics.floats import FloatFormat
from gfxflow.semantics.matrices import Element, Integers, MatrixProduct

_Words = list[IrValue]
_ZERO, _NO = number(0), number(0, 1)


def check_product(product: MatrixProduct, op: str, source: Traits, gpu: Gpu) -> None:
    """Each generation of RDNA lays its matrices out in another way. All of CDNA agrees."""
    has_layout = gpu.traits.agprs if source.agprs else gpu.traits.family is source.family
    formats = [each for each in product.elements if isinstance(each, FloatFormat)]
    has_formats = all(each is FloatFormat.named(_name(each), gpu.traits) for each in formats)
    if not (has_layout and has_formats and op in gpu.ops):
        cause = f"{gpu.target} has no product of this shape, format and layout"
        raise Unraisable(LiftReason.MATRIX, cause)


def product_words(
    ir: IrWriter, product: MatrixProduct, operands: list[_Words], traits: Traits
) -> _Words:
    call = _mfma if traits.agprs else _wmma
    return ir.unpacked(call(ir, product, operands, traits), len(operands[2]))


def _name(element: Element) -> str:
    if isinstance(element, Integers):
        return f"i{element.width}"
    return element.name.removesuffix("_FNUZ").lower()


def _vector(words: _Words, element: str, width: int) -> str:
    count = 32 * len(words) // width
    return element if count == 1 else f"<{count} x {element}>"


def _typed(ir: IrWriter, words: _Words, element: Element, *, has_bfloat: bool = False) -> IrValue:
    if not isinstance(element, FloatFormat) or element.width < 16:
        return ir.packed(words)
    name = "i16" if element is FloatFormat.BF16 and not has_bfloat else TYPES[element]
    return ir.packed(words, _vector(words, name, element.width))


def _mfma(ir: IrWriter, product: MatrixProduct, operands: list[_Words], _: Traits) -> IrValue:
    first, second, _added, result = product.elements
    words, kind = len(operands[0]), _name(first)
    a, b, c = (
        _typed(ir, each, element, has_bfloat=words == 4)
        for each, element in zip(operands, product.elements, strict=False)
    )
    shape = f"{_name(result)}.{product.size}x{product.size}x{product.depth}"
    if first.width < 16 and words == 2:
        a, b = (ir.cast("bitcast", each, "i64") for each in (a, b))
    if isinstance(first, FloatFormat) and first.width < 16 and words > 2:
        formats = (number(("fp8", "bf8", "", "", "fp4").index(_name(e))) for e in (first, second))
        name = f"amdgcn.mfma.scale.{shape}.f8f6f4.{suffix_of(a.type)}.{suffix_of(b.type)}"
        return ir.call(c.type, name, a, b, c, *formats, *[_ZERO] * 4)  # scales of 0 stand for none
    if isinstance(first, FloatFormat) and first.width == 8:
        kind = f".{kind}.{_name(second)}"
    elif words == 4 or (kind, words) == ("i8", 2):
        kind = f".{kind}"
    elif (kind, words) == ("bf16", 2):
        kind += ".1k"
    return ir.call(c.type, f"amdgcn.mfma.{shape}{kind}", a, b, c, _ZERO, _ZERO, _ZERO)


def _wmma(ir: IrWriter, product: MatrixProduct, operands: list[_Words], traits: Traits) -> IrValue:
    first, second, added, result = product.elements
    is_latest = traits.family is Family.GFX125
    is_spread = traits.family is Family.GFX11 and result.width == 16
    if is_spread or added != result or (is_latest and (first not in TYPES or product.depth == 16)):
        raise Unraisable(LiftReason.MATRIX, "gfxflow does not know LLVM's name for this product")
    a, b, c = (
        _typed(ir, each, element, has_bfloat=is_latest)
        for each, element in zip(operands, product.elements, strict=False)
    )
    kind, args = _name(first), [a, b, c, *[_NO] * (result.width == 16)]
    if is_latest:
        args = [_NO, a, _NO, b, number(0, 16), c, _NO, _NO]
    elif isinstance(first, Integers) and isinstance(second, Integers):
        kind = f"iu{first.width}"
        args = [number(first.signed, 1), a, number(second.signed, 1), b, c]
        args.append(number(product.saturates, 1))
    elif first.width == 8:
        kind += f".{_name(second)}"
    shape = f"{_name(result)}.{product.size}x{product.size}x{product.depth}"
    return ir.call(
        c.type, f"amdgcn.wmma.{shape}.{kind}.{suffix_of(c.type)}.{suffix_of(a.type)}", *args
    )
