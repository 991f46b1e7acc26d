"""The rules that take a whole wave or workgroup to follow."""

from functools import cache

from gfxflow.semantics.operands import Rule
from gfxflow.semantics.rules.wave import atomics, crossing, matrix, memory, state
from gfxflow.semantics.rules.wave.events import events_of

__all__ = ["events_of", "rules_for"]

_RULES = crossing.RULES | state.RULES


@cache
def rules_for(op: str) -> tuple[Rule, ...]:
    by_name = (module.rule_for(op) for module in (memory, atomics, matrix))
    return tuple(filter(None, (_RULES.get(op), *by_name)))
