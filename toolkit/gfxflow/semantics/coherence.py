"""What an instruction does so that other waves see memory as this one does."""

import re
from enum import Enum, auto
from typing import NamedTuple

from gfxflow.isa.instruction import Instruction
from gfxflow.machine.traits import Family, Traits

_CACHE = re.compile(
    r"(buffer|global|s)_(dcache_|gl\d_)?(?P<writes>wb)?(?P<drops>inv)?(l\d)?(_vol)?"
)
_BYPASSING = frozenset({"glc", "dlc", "scc", "sc0", "sc1", "scope"})
_WORKGROUP_SCOPE = 1  # gfx12's shader engine, and 0 its compute unit


class Reach(Enum):
    WORKGROUP = auto()
    BEYOND = auto()


class Fence(NamedTuple):
    """It writes caches back, which releases, or drops what they hold, which acquires."""

    releases: bool
    acquires: bool
    reach: Reach


def fence_of(instruction: Instruction, traits: Traits) -> Fence | None:
    if not (match := _CACHE.fullmatch(instruction.op)):
        return None
    modifiers = instruction.modifiers
    if traits.family in Family.GFX12_UP and not instruction.op.startswith("s_"):
        is_near = modifiers.get("scope", 0) <= _WORKGROUP_SCOPE
    else:
        is_near = "gl0" in instruction.op or ("sc0" in modifiers and "sc1" not in modifiers)
    reach = Reach.WORKGROUP if is_near else Reach.BEYOND
    return Fence(bool(match["writes"]), bool(match["drops"]), reach)


def is_coherent(access: Instruction) -> bool:
    """Whether a load or a store goes past a cache, as a volatile or an atomic one does."""
    return not _BYPASSING.isdisjoint(access.modifiers)
