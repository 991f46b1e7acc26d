"""Whatever numbers fit the operands' patterns, their result fits the result's."""

from random import Random

import pytest

from gfxflow.checks.cost.lanes.operators import apply
from gfxflow.checks.cost.lanes.patterns import ALL_BITS, LanePattern, joined, made, ones
from gfxflow.semantics.expressions import Expr, Op, concat, constant, read
from gfxflow.semantics.folding import fold

LANES = 8
_SHARED = (0, 0, ones(32), 0x3F8, ones(32) & -8, ones(32) & -64, 0xFFFF, 0x80000000, 1)
_NUMBERS = (0, 1, 2, 3, 4, 7, 8, 12, 31, 64, 0xFF, 0xFFF8, 1 << 31, ones(31), -1, -5, -8)
_BINARY = (Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.SHL, Op.SHR, Op.SAR, Op.UMIN)


def some_pattern(rng):
    step, first = rng.choice((0, 0, 1, 1, 4, -1, 24, 1 << 28)), rng.choice(_NUMBERS[:3] + _NUMBERS)
    period = rng.choice((LANES, LANES, 2, 4))
    return made(
        rng.choice(_SHARED), [first + n % period * step for n in range(LANES)], ALL_BITS, 32
    )


def some_expr(rng, depth):
    if not depth:
        return read(rng.randrange(3)) if rng.random() < 0.6 else constant(rng.choice(_NUMBERS))
    a, b = some_expr(rng, depth - 1), some_expr(rng, rng.randrange(depth))
    wide = rng.choice((concat(a, b), a.sext(64), a.zext(64) * 4 + b.zext(64), a.sext(64) << 3))
    flag = rng.choice(
        (a.ult(b), a.slt(b), a.eq(b), a.with_(Op.CARRY, b, 1), a.with_(Op.BORROW, b, 1))
    )
    others = (
        ~a,
        a.bits(rng.choice((0, 3, 8)), 24).zext(32),
        a.bits(0, 16).sext(32),
        Expr(Op.EXTRACT, 32, (wide,), rng.choice((0, 2, 32))),
        flag.select(a, b),
        flag.zext(32),
        Expr(Op.SUBB, 32, (a, b, flag)),
    )
    return rng.choice(others) if rng.random() < 0.4 else a.with_(rng.choice(_BINARY), b)


def pattern_of(expr, inputs):
    if expr.op is Op.READ:
        return inputs[expr.value]
    if expr.op is Op.CONSTANT:
        return LanePattern(0, (expr.value,))
    return apply(expr, [pattern_of(arg, inputs) for arg in expr.args])


def some_lanes(rng, pattern):
    shared = pattern.shared & rng.choice((rng.getrandbits(32), *_NUMBERS))
    return [shared + offset & ones(32) for offset in (pattern.offsets * LANES)[:LANES]]


def fits(lanes, pattern):
    mask = ones(min(pattern.sure, 32))
    shared = {
        (x - offset) & mask for x, offset in zip(lanes, pattern.offsets * LANES, strict=False)
    }
    return len(shared) == 1 and not shared.pop() & ~pattern.shared


@pytest.mark.parametrize("seed", range(4))
def test_every_operator_is_sound(seed):
    rng, regular = Random(seed), 0
    for _ in range(1500):
        inputs, expr = [some_pattern(rng) for _ in range(3)], some_expr(rng, rng.randint(1, 3))
        if isinstance(found := pattern_of(expr, inputs), LanePattern):
            regular += len(found.offsets) > 1 and bool(found.shared)
            for _ in range(4):
                rows = zip(*(some_lanes(rng, each) for each in inputs), strict=True)
                lanes = [fold(expr, lambda leaf, row=row: row[leaf.value]) for row in rows]
                assert fits(lanes, found), (expr, inputs, found, lanes)
    assert regular > 100


def test_a_join_covers_both_sides():
    rng = Random(0)
    for _ in range(3000):
        a, b = some_pattern(rng), some_pattern(rng)
        if isinstance(both := joined(a, b), LanePattern):
            assert fits(some_lanes(rng, a), both) and fits(some_lanes(rng, b), both), (a, b)
