"""What a wait instruction waits for, as numbers."""

from collections.abc import Mapping

from gfxflow.isa.instruction import Instruction
from gfxflow.isa.tables.immediates import WAIT_FIELDS
from gfxflow.machine.operations import Counter, operation
from gfxflow.machine.traits import Family, Traits

_MEMORY = (Counter.LOAD, Counter.SAMPLE, Counter.BVH)
_COUNTED = {
    "vmcnt": _MEMORY,
    "vscnt": (Counter.STORE,),
    "lgkmcnt": (Counter.LDS, Counter.SCALAR),
    "expcnt": (Counter.EXPORT,),
    "loadcnt": (Counter.LOAD,),
    "storecnt": (Counter.STORE,),
    "samplecnt": (Counter.SAMPLE,),
    "bvhcnt": (Counter.BVH,),
    "dscnt": (Counter.LDS,),
    "kmcnt": (Counter.SCALAR,),
    "asynccnt": (Counter.ASYNC,),
    "tensorcnt": (Counter.TENSOR,),
    "xcnt": (Counter.TRANSLATION,),
}
_PAIRED_MASK = 0x3F  # of each count, where gfx12 waits for two counters at once


def counted_by(counter: str, traits: Traits) -> tuple[Counter, ...]:
    """Return the kinds of operation that one of a target's counters counts."""
    counts_stores = counter == "vmcnt" and not traits.store_counter
    return (*_MEMORY, Counter.STORE) if counts_stores else _COUNTED[counter]


def counter_limits(traits: Traits) -> Mapping[str, int]:
    """Return the counters that a wave can wait on, and how many operations fill each."""
    if fields := WAIT_FIELDS.get(traits.tables or ""):
        limits = {name: most for name, _, most in fields(0)}
        return limits | {"vscnt": _PAIRED_MASK} if traits.store_counter else limits
    limits = dict.fromkeys(("loadcnt", "storecnt", "dscnt"), _PAIRED_MASK) | {"kmcnt": 31}
    if traits.family is Family.GFX125:
        return limits | dict.fromkeys(("xcnt", "asynccnt", "tensorcnt"), _PAIRED_MASK)
    return limits | {"samplecnt": _PAIRED_MASK, "bvhcnt": 7}


def counters_of(instruction: Instruction) -> tuple[Counter, ...]:
    """Return the kinds of operation that an instruction counts as."""
    facts = operation(instruction.op)
    if facts.loads and facts.stores and not instruction.writes:
        return tuple(Counter.STORE if each is Counter.LOAD else each for each in facts.counters)
    return facts.counters


def loaded_half(instruction: Instruction) -> str | None:
    """Return "l" or "h" for a load that fills half of a register."""
    if "d16" in instruction.op and "format" not in instruction.op and "dst" in instruction.operands:
        return "h" if instruction.op.endswith("_hi") else "l"
    return None


def wait_text(counts: Mapping[str, int], traits: Traits) -> str:
    """Return the instructions that wait until some counters hold no more than their counts."""
    if (traits.tables or "") not in WAIT_FIELDS:
        return " and ".join(
            f"s_wait_{counter} {count}" for counter, count in sorted(counts.items())
        )
    fields = " ".join(
        f"{name}({counts[name]})" for name in _COUNTED if name in counts.keys() - {"vscnt"}
    )
    waits = [f"s_waitcnt {fields}"] if fields else []
    return " and ".join(
        waits + [f"s_waitcnt_vscnt null, {counts.get('vscnt')}"] * ("vscnt" in counts)
    )


def wait_counts(instruction: Instruction, traits: Traits) -> Mapping[str, int]:
    """Return how many operations each counter may still hold after an instruction.

    A counter that it is not sure to wait for is left out: so is one whose count is in a register.
    """
    if instruction.op == "s_wait_idle":
        return dict.fromkeys(counter_limits(traits), 0)
    immediate = instruction.operands.get("imm")
    _, wait, *names = [*instruction.op.split("_"), ""]
    if immediate is None or immediate.value is None or wait not in ("wait", "waitcnt"):
        return {}
    value = immediate.value
    if instruction.op == "s_waitcnt" and (fields := WAIT_FIELDS.get(traits.tables or "")):
        return {name: count for name, count, most in fields(value) if count < most}
    names = [name for name in names if name in _COUNTED]
    if len(names) == 2:
        return {names[0]: value >> 8 & _PAIRED_MASK, names[1]: value & _PAIRED_MASK}
    has_register = any(o.register is not None for o in instruction.operands.values())
    return {} if has_register else dict.fromkeys(names, value)


def finishes_stores(instruction: Instruction, traits: Traits) -> bool:
    """Return whether an instruction waits until all the wave's stores to memory are done."""
    counts = wait_counts(instruction, traits).items()
    return any(not left and Counter.STORE in counted_by(name, traits) for name, left in counts)
