"""Each integer rule against a reference, and the symbolic interpreter against the rule."""

import random
import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import pytest

import gfxflow
from gfxflow.isa.tables.loading import load_tables
from gfxflow.machine.registers import EXEC_HI, EXEC_LO, SCC, VGPR0
from gfxflow.semantics.assignments import LaneMask, Registers
from gfxflow.semantics.expressions import Op
from gfxflow.semantics.folding import fold
from gfxflow.semantics.meaning import plain_meaning
from gfxflow.semantics.modes import Setting
from gfxflow.symbolic.algebra.concrete import TermValues
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.terms import TermOp, Terms, parts_of
from gfxflow.symbolic.evaluation.machine import execute
from gfxflow.symbolic.evaluation.state import State
from tests.emulate.pseudocode.encodings import encodings
from tests.programs import few
from tests.semantics.references import CASES, WORD

EDGES = (0, 1, 2, 4, 5, 31, 32, 33, 63, 64, 0x7F, 0x80, 0x8000, 0xFFFE, 0x800000, 0x080004)
EDGES += (0x1F0001, 0x0C080B07, 2**31 - 1, 2**31, WORD - 1, WORD)
FLAG, CARRY_IN = 2, 10
WORD_NUMBERS = (0, 1, 4, 5, 6, 7, 8, 9)
BEYOND_FOLDING = {Op.FLOAT, Op.APPLY, Op.LOAD, Op.PC, Op.HARDWARE, Op.LANE, Op.MASK_BIT}
BEYOND_FOLDING |= {Op.IN_LANE, Op.FIRST_LANE, Op.COUNT_BELOW}

# From the manuals' pseudocode: the text, a, b, c, the carry in, and the result with its flag.
WORKED = [
    ("s_addc_u32 s0, s4, s6", WORD, 0, 0, 1, (0, 1)),
    ("s_subb_u32 s0, s4, s6", 5, WORD, 0, 1, (5, 1)),
    ("s_abs_i32 s0, s4", 0x80000000, 0, 0, 0, (0x80000000, 1)),
    ("s_lshl_b32 s0, s4, s6", 3, 63, 0, 0, (0x80000000, 1)),
    ("s_bfe_i32 s0, s4, s6", 0x00000F00, 0x40008, 0, 0, (WORD, 1)),
    ("s_bfe_i32 s0, s4, s6", WORD, 8, 0, 0, (0, 0)),
    ("v_bfe_u32 v0, v4, v6, v8", WORD, 3, 32, 0, (0, None)),
    ("v_bfe_i32 v0, v4, v6, v8", 0x80000000, 28, 8, 0, (0xFFFFFFF8, None)),
    ("v_bfm_b32 v0, v4, v6", 4, 30, 0, 0, (0xC0000000, None)),
    ("v_mul_i32_i24 v0, v4, v6", 0x01FFFFFF, 2, 0, 0, (0xFFFFFFFE, None)),
    ("v_alignbit_b32 v0, v4, v6, v8", 0x11223344, 0x55667788, 40, 0, (0x44556677, None)),
    ("v_perm_b32 v0, v4, v6, v8", 0x11223344, 0x55668877, 0x0D0C0807, 0, (0xFF00FF11, None)),
]


class Sources(NamedTuple):
    a: int
    b: int
    c: int
    d: int
    e: int
    k: int


@cache
def decoded(target):
    """Return the instruction and the setting of each case for a target, by its text."""
    texts = [case.text for case in CASES if case.target == target]
    code = gfxflow.assemble("\n".join(texts), target)._layout.code
    setting = Setting(code.traits, code.traits.wave_sizes[0])
    code = code.with_wave_sizes(setting.wave_size)
    return {text: (code.at(index), setting) for index, text in enumerate(texts)}


def draw(rng):
    """Return the registers of lane 0. SGPRs and VGPRs of one number are equal."""
    words = {n: rng.choice([rng.getrandbits(32), *[rng.choice(EDGES)] * 2]) for n in WORD_NUMBERS}
    if rng.random() < 0.2:
        words |= {6: words[4], 7: rng.choice([words[5], words[7]])}
    carry = rng.getrandbits(1)
    exec = {register: rng.choice([0, rng.getrandbits(32)]) for register in (EXEC_LO, EXEC_HI)}
    return holding(words, carry) | exec


def holding(words, carry):
    flags = {SCC: carry, CARRY_IN: carry, CARRY_IN + 1: 0}
    return words | {VGPR0 + n: word for n, word in words.items()} | flags


def sources(text, registers, wave_size):
    def value(first, is_pair):
        return registers[first] + (registers[first + 1] << 32) * is_pair

    operands = (value(n, f"[{n}:{n + 1}]" in text) for n in (4, 6, 8, 0))
    return Sources(*operands, value(EXEC_LO, wave_size == 64), registers[SCC])


def folded(meaning, registers):
    """Return the value that each assignment gives, by its place. None where that is unknown."""

    def leaf(expr):
        if expr.op is Op.MASK_BIT:
            return fold(expr.args[0], leaf) & 1
        if expr.op is Op.UNKNOWN:
            return unknown
        assert expr.op is Op.READ, expr
        return sum(registers[expr.value + n] << 32 * n for n in range(max(expr.width // 32, 1)))

    tries = []
    for unknown in (0, 1):  # noqa: B007
        tries.append({place: fold(value, leaf) for place, value, _ in meaning.assignments})
    return {place: value if value == tries[1][place] else None for place, value in tries[0].items()}


def results(meaning, registers):
    """Return the destination, the flag and exec; and the number of words in each."""
    slots = {0: 0, VGPR0: 0, SCC: 1, FLAG: 1, EXEC_LO: 2}
    values, counts = [None] * 3, [1] * 3
    for place, value in folded(meaning, registers).items():
        if place.first in slots:
            values[slots[place.first]], counts[slots[place.first]] = value, place.count
    return values, counts


@pytest.mark.parametrize("target", sorted({case.target for case in CASES}))
def test_rules_give_the_references_values(target):
    rng = random.Random(target)
    for _, text, function in (case for case in CASES if case.target == target):
        instruction, setting = decoded(target)[text]
        meaning = plain_meaning(instruction, setting)
        for _ in range(60):
            registers = draw(rng)
            wanted = function(given := sources(text, registers, setting.wave_size))
            wanted = [*wanted, None][:3] if isinstance(wanted, tuple) else [wanted, None, None]
            found, counts = results(meaning, registers)
            wanted = [w if w is None else w % 2 ** (32 * n) for w, n in zip(wanted, counts)]  # noqa: B905
            assert found == wanted, (text, given)


@pytest.mark.parametrize(("text", "a", "b", "c", "carry", "wanted"), WORKED)
def test_worked_values(text, a, b, c, carry, wanted):
    (target,) = {case.target for case in CASES if case.text == text}
    registers = holding({0: 0, 4: a, 6: b, 8: c}, carry)
    assert tuple(results(plain_meaning(*decoded(target)[text]), registers)[0][:2]) == wanted


class RunWithUnknowns(TermValues):
    def _value(self, term, args):
        return 0 if term.op is TermOp.UNKNOWN else super()._value(term, args)


def interpreted(instruction, setting, constants):
    """Return the terms of each place. A register is an input, unless it is among the constants."""
    terms = Terms()

    def initial(register):
        name, most = str(register), 1 if register in (SCC, CARRY_IN) else WORD
        return terms.of(constants[register]) if register in constants else terms.input(name, most)

    state = State(Normalizer(terms), setting.traits, setting.wave_size, initial, terms.of(1))
    state.write(dict(enumerate(state.masks.ballot(initial(CARRY_IN), 2), CARRY_IN)))
    if instruction.op.startswith("s_"):
        state.write({register: initial(register) for register in (EXEC_LO, EXEC_HI)})
    meaning = plain_meaning(instruction, setting)
    execute(state, meaning, instruction.mnemonic)
    found = {}
    for place, _, _ in meaning.assignments:
        words = [state.get(place.first + n) for n in range(place.count)]
        words = [state.masks.bit(words)] if isinstance(place, LaneMask) else words
        term = terms.sum(0, [(1 << 32 * n, word) for n, word in enumerate(words)])
        found[place] = term, state.normal(term)
    return found


@pytest.mark.parametrize("target", sorted({case.target for case in CASES}))
def test_terms_have_the_values_of_the_rules(target):
    rng = random.Random(target)
    for text, (instruction, setting) in decoded(target).items():
        general = interpreted(instruction, setting, {})
        for trial in range(24):
            registers, found = draw(rng), general
            if trial < 6:
                constants = {r: value for r, value in registers.items() if rng.getrandbits(1)}
                found = interpreted(instruction, setting, constants)

            def choose(term, registers=registers):
                return registers[int(term.value)]

            for place, wanted in folded(plain_meaning(instruction, setting), registers).items():
                for term in found[place] if wanted is not None else ():
                    run = RunWithUnknowns(parts_of([term]), choose)
                    assert all(t.least <= value <= t.most for t, value in run.values.items()), text
                    assert run.values[term] == wanted, (text, registers)


@pytest.mark.parametrize(("target", "lanes"), few([("gfx950", 64), ("gfx1250", 32)]))
def test_so_have_those_of_every_other_integer_rule(target, lanes):
    rng, setting, tried = random.Random(target), Setting(load_tables(target).traits, lanes), 0
    for names, instances in encodings(target, lanes, rng):
        is_wanted = re.match("[sv]_(?!dual|cmpx|.*mma|.*fma|.*_b?f(16|32|64))", names[0])
        if not (instruction := is_wanted and next(instances, None)):
            continue
        meaning = plain_meaning(instruction, setting)
        ops = {part.op for each in meaning.assignments for part in each.value.parts()}
        places = {type(each.place) for each in meaning.assignments}
        is_opaque = meaning.opaque_reads or meaning.side_effect
        if is_opaque or ops & BEYOND_FOLDING or places - {Registers, LaneMask}:
            continue
        found, tried = interpreted(instruction, setting, {}), tried + 1
        for _ in range(12):
            registers = defaultdict(lambda: rng.choice([rng.getrandbits(32), rng.choice(EDGES)]))
            registers |= {SCC: rng.getrandbits(1), CARRY_IN: 1, CARRY_IN + 1: 0}
            for place, wanted in folded(meaning, registers).items():
                for term in found[place] if wanted is not None else ():
                    if any(part.op in (TermOp.APPLY, TermOp.BALLOT) for part in parts_of([term])):
                        continue  # it claims no value
                    run = RunWithUnknowns(parts_of([term]), lambda t, r=registers: r[int(t.value)])
                    assert run.values[term] == wanted, (instruction.text, registers)
    assert tried > 250
