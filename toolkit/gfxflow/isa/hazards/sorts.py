"""What waits and hazards need of an instruction, worked out once for all objects."""

from collections.abc import Mapping
from typing import NamedTuple

from gfxflow.isa.hazards.kinds import Kind, kinds_of_form, kinds_of_pause, wait_states
from gfxflow.isa.hazards.table import hazard_table
from gfxflow.isa.instructions import Instructions
from gfxflow.isa.waits import counters_of, loaded_half, wait_counts
from gfxflow.machine.operations import Counter


class Sort(NamedTuple):
    """What all instructions of a form share."""

    kinds: Kind
    counters: tuple[Counter, ...]
    half: str | None
    matrix_class: int


class Pause(NamedTuple):
    """What a wait or a nop does."""

    kinds: Kind
    wait_states: int
    counts: Mapping[str, int]


_SORTS: dict[tuple[str, int], Sort] = {}
_PAUSES: dict[tuple[str, int], Pause] = {}


def sort_at(code: Instructions, index: int, form: int) -> Sort:
    if (key := (code.processor, form)) not in _SORTS:
        instruction = code.at(index)
        kinds = kinds_of_form(instruction)
        matrix_class = (
            hazard_table(code.processor).class_of(instruction) if kinds & Kind.MATRIX else 0
        )
        if matrix_class is None:
            kinds = kinds & ~Kind.MATRIX | Kind.UNKNOWN_MATRIX
        _SORTS[key] = Sort(
            kinds, counters_of(instruction), loaded_half(instruction), matrix_class or 0
        )
    return _SORTS[key]


def pause_at(code: Instructions, index: int) -> Pause:
    if (key := (code.processor, code.words_at(index)[0])) not in _PAUSES:
        pause = code.at(index)
        counts = wait_counts(pause, code.traits)
        _PAUSES[key] = Pause(kinds_of_pause(pause), wait_states(pause), counts)
    return _PAUSES[key]
