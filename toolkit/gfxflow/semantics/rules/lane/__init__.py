"""The rules that speak of one lane: its registers, its stack and global memory."""

from functools import cache

from gfxflow.semantics.operands import Rule
from gfxflow.semantics.rules.lane import (
    control,
    conversions,
    floating,
    integers,
    memory,
    scalar,
    uninterpreted,
    vector,
)

_RULES = scalar.RULES | vector.RULES | control.RULES
_BY_NAME = (memory, integers, floating, conversions, uninterpreted)


@cache
def rules_for(op: str) -> tuple[Rule, ...]:
    """Return the rules that may hold for an operation, the most exact first."""
    if op in _RULES:
        return tuple(filter(None, (_RULES[op], uninterpreted.rule_for(op))))
    return tuple(filter(None, (module.rule_for(op) for module in _BY_NAME)))
