"""Conditional branches that have one arm, because straight code makes SCC from constants."""

from __future__ import annotations

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.arrays import Indices
from gfxflow.isa.accesses import Ranges
from gfxflow.machine.operations import Role
from gfxflow.machine.registers import SCC, VCC_HI
from gfxflow.proof.solver.code.facts import CodeFacts
from gfxflow.proof.solver.domain.values import WORD
from gfxflow.semantics.assignments import Registers
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.folding import fold
from gfxflow.semantics.meaning import plain_meaning

_WINDOW = 8
"""How many instructions before a branch may make its condition."""
_SCC_BIT, _NEVER_BIT = np.uint64(1 << 62), np.uint64(1 << 63)


class Decision(NamedTuple):
    """It holds provided that control enters the code from ``start`` to the branch only there."""

    start: int
    taken: bool


def constant_branches(facts: CodeFacts) -> dict[int, Decision]:
    found = {}
    for branch in _candidates(facts).tolist():
        first = max(branch - _WINDOW, 0)
        first = max(facts.paths.landings.rfind(1, first, branch + 1), first)
        if (decision := _decide(facts, first, branch)) is not None:
            found[branch] = decision
    return found


def _candidates(facts: CodeFacts) -> Indices:
    """Return the branches whose SCC may be constant, judged from columns alone."""
    branches = np.array(facts.code.with_role(Role.BRANCH_ON_SCC), np.int64)
    if not len(branches):
        return branches
    accesses, window = facts.def_use.accesses, branches - np.arange(_WINDOW, 0, -1)[:, None]
    owners = accesses.ids.take(window, mode="clip")
    is_entered = np.frombuffer(facts.paths.landings, np.bool_).take(window + 1, mode="clip")
    is_wanted = np.zeros(accesses.owners, np.bool_)
    is_wanted[owners] = True
    reads, writes = (
        _bits(side, is_wanted).take(owners) for side in (accesses.reads, accesses.writes)
    )
    constant = np.zeros(len(branches), np.uint64)
    for read, written, entered in zip(reads, writes & ~_NEVER_BIT, is_entered, strict=True):
        constant = np.where(read & ~constant, constant & ~(written & _SCC_BIT), constant | written)
        constant[entered] = 0
    return branches.compress(constant & _SCC_BIT != 0)


def _bits(ranges: Ranges, is_wanted: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Return each owner's registers as bits. Pairs of SGPRs share one."""
    rows = is_wanted.take(ranges.owner).nonzero()[0]
    first = ranges.register.take(rows).astype(np.uint64)
    other = np.where(first == SCC, _SCC_BIT, _NEVER_BIT)
    by_owner = np.zeros(len(is_wanted), np.uint64)
    bits = np.where(first <= VCC_HI, np.uint64(1) << (first >> np.uint64(1)), other)
    np.bitwise_or.at(by_owner, ranges.owner.take(rows), bits)
    return by_owner


def _decide(facts: CodeFacts, first: int, branch: int) -> Decision | None:
    def value_before(index: int, part: Expr) -> int | None:
        if part.op is not Op.READ or part.value > SCC:
            return None
        words = [word_before(index, part.value + n) for n in range(max(part.width // 32, 1))]
        known = [word << 32 * n for n, word in enumerate(words) if word is not None]
        return sum(known) if len(known) == len(words) else None

    @cache
    def word_before(index: int, register: int) -> int | None:
        writer = facts.def_use.last(facts.def_use.writing((register,)), first, index)
        if writer < first or facts.is_patched(writer):
            return None
        meaning = plain_meaning(facts.code.at(writer), facts.setting(writer, facts.any_mode))
        for place, expr, _ in meaning.assignments:
            if type(place) is Registers and 0 <= (word := register - place.first) < place.count:
                value = fold(expr, partial(value_before, writer))
                return None if value is None else value >> 32 * word & WORD
        return None

    target = plain_meaning(facts.code.at(branch), facts.setting(branch)).target
    if target is None or facts.is_patched(branch):
        return None
    taken = fold(target.args[0], partial(value_before, branch))
    return None if taken is None else Decision(first, bool(taken))
