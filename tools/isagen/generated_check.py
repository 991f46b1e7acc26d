"""Checks the decoder against LLVM on generated encodings of every opcode."""

import functools
import random
import re
from collections import Counter
from dataclasses import dataclass, field

from gfxflow.isa.instruction import Control, Instruction
from tools.isagen.corrections import garbles_literal, is_misread, may_garble_dpp, refuses_literals
from tools.isagen.encodings import GENERATIONS, WAVE_SIZES, format_of, generation_of
from tools.isagen.generate import seeds
from tools.isagen.llvm import Answer, Opcode, Probe
from tools.isagen.mutation import mutants, noise
from tools.isagen.operands import LITERAL_WORDS
from tools.isagen.oracle import compare, decode_each, words_of


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    differences: list[str] = field(default_factory=list)

    def add(self, other: "Report") -> None:
        self.counts += other.counts
        self.differences += other.differences


@functools.cache
def opcodes_of(generation: str) -> dict[int, Opcode]:
    with Probe(GENERATIONS[generation][0][0], WAVE_SIZES[generation][0]) as probe:
        return probe.opcodes()


def generate_encodings(probe: Probe, rounds: int, seed: int) -> list[int]:
    generation = generation_of(probe.processor)
    generator = random.Random(f"{probe.processor} {probe.wave_size} {seed}")
    samples = seeds(generation, opcodes_of(generation))
    # Other processors' samples often mean something here too: two of each opcode will do.
    chosen: dict[tuple[int, bool], tuple[int, Answer]] = {}
    for sample, answer in zip(samples, probe.decode(samples), strict=True):
        if answer:
            own = opcodes_of(generation)[answer.opcode].sample == sample
            chosen.setdefault((answer.opcode, own), (sample, answer))
    free = probe.free_bits(sample for sample, _ in chosen.values())
    triples = [(s, a.size, bits) for (s, a), bits in zip(chosen.values(), free, strict=True)]
    encodings = list(mutants(generation, triples, rounds, generator))
    return encodings + list(noise(generation, len(encodings) // 4, generator))


def is_listed(generation: str, bits: int, answer: Answer, instruction: Instruction) -> bool:
    """Tell whether an encoding is of a kind that docs/decoder.md lists as differing."""
    name, format = opcodes_of(generation)[answer.opcode].name, format_of(generation, bits)
    if instruction.control != Control.INVALID:
        extension = bits >> 8 * format.size & 0xFFFFFFFF
        return may_garble_dpp(name, extension) or garbles_literal(name, extension)
    if is_misread(generation, name):
        return True
    if generation != "gfx125" or not format.is_alu:
        return False
    values = {(bits & field.mask) >> field.shift for field in format.fields}
    widths = {LITERAL_WORDS[value] for value in values & LITERAL_WORDS.keys()}
    if re.search(r"FMA[AM]K", name):
        widths.add(2 if "K_F64" in name else 1)
    return len(widths) > (not refuses_literals(generation, name))


def check_encodings(probe: Probe, encodings: list[int]) -> Report:
    """Whatever LLVM accepts must decode alike; what it rejects in every wave size, not at all."""
    processor, wave_size = probe.processor, probe.wave_size
    generation, report = generation_of(processor), Report()
    code, indices = decode_each(processor, wave_size, encodings)
    doubtful = []
    for bits, index, answer in zip(encodings, indices, probe.decode(encodings), strict=True):
        instruction = code.at(index)
        if answer is None:
            last_word = bits >> 8 * instruction.size - 32 & 0xFFFFFFFF
            if garbles_literal(instruction.text.upper(), last_word):
                report.counts["listed"] += 1
                continue
            report.counts["rejected"] += 1
            if instruction.control != Control.INVALID and instruction.canonical:
                doubtful.append((bits, instruction))
            continue
        opcode = opcodes_of(generation)[answer.opcode]
        lines = compare(instruction, answer, opcode, generation, wave_size)
        if lines and is_listed(generation, bits, answer, instruction):
            report.counts["listed"] += 1
            continue
        report.counts["accepted"] += 1
        for line in lines:
            where = f"{processor}/{wave_size} {words_of(bits, max(answer.size, instruction.size))}"
            report.differences.append(f"{where}: {line}")
    if doubtful and len(WAVE_SIZES[generation]) == 2:
        with Probe(processor, 96 - wave_size) as other:
            answers = other.decode(bits for bits, _ in doubtful)
        doubtful = [pair for pair, answer in zip(doubtful, answers, strict=True) if answer is None]
    for bits, instruction in doubtful:
        where = f"{processor}/{wave_size} {words_of(bits, instruction.size)}"
        report.differences.append(f"{where}: LLVM rejects {instruction.text!r}")
    return report


def check_generated(processor: str, wave_size: int, rounds: int, seed: int) -> Report:
    with Probe(processor, wave_size) as probe:
        return check_encodings(probe, generate_encodings(probe, rounds, seed))
