"""The GPU that code was built for, and the one that its IR is written for."""

from __future__ import annotations

from typing import NamedTuple

from gfxflow.isa.tables.loading import load_tables
from gfxflow.machine.targets import TargetId
from gfxflow.machine.traits import PROCESSORS, Traits

# Raised code never sees where its stack really is. This is no address that a GPU could have.
STACK_APERTURE = 0x5400 << 48
APERTURE_SHIFT = 58


class Gpu(NamedTuple):
    target: TargetId
    """As LLVM knows it."""
    traits: Traits
    ops: frozenset[str]

    @classmethod
    def of(cls, target: TargetId) -> Gpu:
        ops = frozenset(load_tables(target.processor).op_names)
        _, traits, known = PROCESSORS[target.processor]
        assert traits and known, "it has tables"
        return cls(TargetId(known, target.features), traits, ops)
