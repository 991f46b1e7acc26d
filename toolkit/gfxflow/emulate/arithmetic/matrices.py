"""Matrix products, from a wave's registers to its registers."""

from collections.abc import Callable
from functools import cache

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array, as_signed, cut, joined, split
from gfxflow.emulate.arithmetic.rounding import as_floats, flushed, fused, rounded
from gfxflow.semantics.floats import FloatFormat, FloatMode, Rounding
from gfxflow.semantics.matrices import Element, Integers, MatrixProduct


def multiply(
    product: MatrixProduct,
    mode_of: Callable[[FloatFormat], FloatMode],
    shape: tuple[int, int],
    *operands: list[Array],
) -> list[Array]:
    """Return the result's words. ``shape`` is the number of waves and of lanes.

    Singles and doubles are added in turn, as fused multiply-adds. Narrower products are summed in
    double precision and rounded once: no manual says how the hardware rounds them.
    """
    factor_places, result_places = _places(product)
    first, *_, result = product.elements
    flushes = first is FloatFormat.F32 and mode_of(first).flushes_inputs
    a, b, c = (
        _numbers(_items(words, element.width, shape)[:, lanes, items], element, flushes and n < 2)
        for n, (words, element, (lanes, items)) in enumerate(
            zip(
                operands,
                product.elements,
                (factor_places, factor_places, result_places),
                strict=False,
            )
        )
    )
    b = b.swapaxes(-1, -2)
    if isinstance(result, Integers):
        total = (a @ b + c).astype(np.int64)
        bits = cut(np.clip(total, -(1 << 31), (1 << 31) - 1) if product.saturates else total, 32)
    else:
        mode = mode_of(result)._replace(rounding=Rounding.NEAREST, flushes_outputs=False)
        if first.width < 32:
            bits = rounded(a @ b + c, result, mode)
        for k in range(product.depth if first.width >= 32 else 0):
            bits = fused(a[..., k, None], b[..., None, k, :], c, result, mode)
            c = _numbers(bits, result, False)
    items = np.zeros((*shape, bits[0].size // shape[1]), bits.dtype)
    items[:, *result_places] = bits
    columns = list(np.moveaxis(items, -1, 0))
    if result.width == 16:
        return [low | high << 16 for low, high in zip(columns[::2], columns[1::2], strict=True)]
    return [word for column in columns for word in split(column)]


@cache
def _places(product: MatrixProduct) -> tuple[Array, Array]:
    """Return the lanes and items of a factor by block, line and k; and those of the result."""

    def table(place: Callable[..., tuple[int, int]], last: int) -> Array:
        shape = product.blocks, product.size, last
        return np.array([place(*index) for index in np.ndindex(shape)]).T.reshape(2, *shape)

    return table(product.factor_place, product.depth), table(product.result_place, product.size)


def _items(words: list[Array], width: int, shape: tuple[int, int]) -> Array:
    """Return an operand's bits by wave, lane and item."""
    if width == 64:
        columns = [joined(words[n : n + 2]) for n in range(0, len(words), 2)]
    else:
        columns = [cut(word >> low, width) for word in words for low in range(0, 32, width)]
    return np.stack([np.broadcast_to(column, shape) for column in columns], axis=-1)


def _numbers(bits: Array, element: Element, flushes: bool) -> Array:
    if isinstance(element, Integers):
        return (as_signed(bits, element.width) if element.signed else bits).astype(np.float64)
    return as_floats(flushed(bits, element) if flushes else bits, element).astype(np.float64)
