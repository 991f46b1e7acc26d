"""The footprints of code that is not looked into."""

from functools import cache

from gfxflow.machine.abi import ARGUMENTS, LINK, STACK_POINTER, calling_convention
from gfxflow.machine.registers import EVERYTHING, span
from gfxflow.machine.traits import Traits
from gfxflow.semantics.footprint import Footprint

NOTHING = Footprint()
NEVER_RETURNS = Footprint(kills=EVERYTHING)


@cache
def outside_code(traits: Traits) -> Footprint:
    """By the calling convention it may read any argument, and return any result."""
    reads = ARGUMENTS | LINK | span(STACK_POINTER)
    return Footprint(reads, ARGUMENTS, calling_convention(traits).clobbered)
