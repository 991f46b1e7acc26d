"""The GPU that code was built for, and the one that its IR is written for."""

from __future__ import annotations

from typing import NamedTuple

from gfxflow.binary.assembler import assemble
from gfxflow.binary.records import printable
from gfxflow.errors import FormatError, SelectionError
from gfxflow.isa.tables.loading import load_tables
from gfxflow.machine.targets import FEATURES, TargetId, oldest_first
from gfxflow.machine.traits import LLVM_PROCESSORS, PROCESSORS, Family, Traits

# Raised code never sees where its stack really is. This is no address that a GPU could have.
STACK_APERTURE = 0x5400 << 48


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


def gpu_named(name: str) -> Gpu:
    if not isinstance(name, str):
        raise TypeError(f"a target is a str, not {type(name).__name__}")
    known = (TargetId(each) for each in LLVM_PROCESSORS)
    choices = oldest_first(t for t in known if t.traits and t.traits.family in Family.GFX9_UP)
    if (target := TargetId.parse(name)).processor not in choices:
        raise SelectionError(
            printable(f"cannot retarget to {name}; choose from {', '.join(choices)}")
        )
    if unknown := set(target.features) - FEATURES:
        message = (
            f"{min(unknown)} is no feature of a target; those are {', '.join(sorted(FEATURES))}"
        )
        raise SelectionError(printable(message))
    if target.features:
        try:
            assemble("", str(target), link=False)
        except FormatError:
            raise SelectionError(f"there is no target {target}: leave its features out") from None
    return Gpu.of(target)
