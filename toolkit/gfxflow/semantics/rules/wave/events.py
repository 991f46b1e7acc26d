"""Instructions that change no value: they end, stop or delay the wave, or tend a cache."""

import re

from gfxflow.isa.instruction import Instruction
from gfxflow.semantics.assignments import Event

_EVENTS = {
    "s_endpgm": (Event.END,),
    "s_trap": (Event.TRAP,),
    "s_sleep": (Event.SLEEP,),
    "s_sleep_var": (Event.SLEEP,),
    "s_barrier": (Event.ARRIVE, Event.WAIT),
}
_SPLIT_BARRIER = {"s_barrier_signal": ("src0", Event.ARRIVE), "s_barrier_wait": ("imm", Event.WAIT)}
_WORKGROUP_BARRIER = 0xFFFF
_DEBUG_TRAP = 3  # which does nothing unless a debugger is attached
_HINTS = re.compile(
    r"s_(\w*prefetch|[di]cache|gl1_inv|atc_probe|wakeup$|ttrace|(inc|dec)perflevel|version)"
    r"|(global|flat)_prefetch|global_(inv|wb)|buffer_(inv|wb|gl\d_inv)|v_(pipeflush|clrexcp)|ds_nop"
)


def events_of(instruction: Instruction) -> tuple[Event, ...] | None:
    """Return what an instruction does, or None if it is not of this kind."""
    op, operands = instruction.op, instruction.operands
    if op in _SPLIT_BARRIER:
        role, event = _SPLIT_BARRIER[op]
        number = operands[role].value if role in operands else None  # or else m0 has it
        return (event,) if (number or 0) & 0xFFFF == _WORKGROUP_BARRIER else None
    if _HINTS.match(op) or (op == "s_trap" and operands["imm"].value == _DEBUG_TRAP):
        return ()
    return _EVENTS.get(op)
