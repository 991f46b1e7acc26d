"""Tries every opcode of a target."""

import random
import re
from collections import defaultdict
from typing import NamedTuple

from gfxflow.emulate.execution.evaluation import Refused
from gfxflow.emulate.execution.steps import Step
from gfxflow.isa.tables.loading import load_tables
from gfxflow.semantics.rules.lane import rules_for as lane_rules
from gfxflow.semantics.rules.wave import rules_for as wave_rules
from tests.emulate.pseudocode.encodings import encodings
from tests.emulate.pseudocode.texts import is_usable, text_of
from tests.emulate.pseudocode.trials import Trial

READERS = (("gfx950", 64), ("gfx1151", 32), ("gfx1151", 64), ("gfx1201", 32), ("gfx1201", 64))
_SCALAR_TRIALS = 6


class Outcome(NamedTuple):
    opcodes: dict[str, set[str]]
    """By what became of them."""
    trials: int
    differences: dict[str, str]


def fuzz(target, lanes, rounds, seed=0, only="", share=(0, 1)):
    """Try each form ``rounds`` times. ``share`` is which of how many parts of the forms."""
    rng = random.Random(f"{target} {lanes} {seed} {share}")
    opcodes, differences, trials = defaultdict(set), {}, 0
    traits = load_tables(target).traits
    for place, (names, instances) in enumerate(encodings(target, lanes, rng)):
        if place % share[1] != share[0] or not re.match(only, names[0]):
            continue
        left, fate = rounds, "refused"
        for instruction in instances:
            try:
                Step(instruction, traits, lanes, 0, 0)
            except Refused:
                if not (
                    instruction.parts or lane_rules(instruction.op) or wave_rules(instruction.op)
                ):
                    break
                continue
            if not all(text_of(target, name) and is_usable(name) for name in names):
                fate = "without usable text"
                break
            for _ in range(_SCALAR_TRIALS if names[0].startswith(("s_", "v_s_")) else 1):
                fate, trials = "fuzzed", trials + 1
                if wrong := Trial(target, lanes, instruction, rng).difference():
                    differences.setdefault(names[0], f"{instruction.text}: {wrong}")
            if not (left := left - 1):
                break
        opcodes[fate].update(names)
    opcodes["refused"] -= opcodes["fuzzed"] | opcodes["without usable text"]
    opcodes["without usable text"] -= opcodes["fuzzed"]
    return Outcome(opcodes, trials, differences)
