"""Checks against LLVM's printer which VGPR bank each operand of each form takes."""

import random
import re
from collections.abc import Iterator

import numpy as np

from gfxflow.isa.tables.loading import INVALID_FORM, MOST_WORDS, load_tables
from gfxflow.isa.tables.matching import matcher
from tools.isagen.encodings import format_of, generation_of
from tools.isagen.generated_check import Report, generate_encodings
from tools.isagen.llvm import Probe
from tools.isagen.oracle import decode_each, words_of

# The four fields differ in each, and each field has every value once.
SETTINGS = (0b11_10_01_00, 0b00_11_10_01, 0b01_00_11_10, 0b10_01_00_11)
TRIES = 8
_VGPR = re.compile(r"\bv[\[\d]")
_PAST_THE_FILE = re.compile(r" /\*v\[\d+:(102[4-9]|10[3-9]\d)\]\*/")  # LLVM shows no bank there


def _of_every_form(processor: str, generator: random.Random) -> Iterator[int]:
    """Yield encodings of each form whose sources are VGPRs where they can be."""
    tables = load_tables(processor)
    for form in range(INVALID_FORM + 1, len(tables.op)):
        match, mask = (
            int.from_bytes(words[:, form].astype("<u4").tobytes(), "little")
            for words in (tables.match, tables.mask)
        )
        format = format_of(generation_of(processor), match)
        for attempt in range(TRIES):
            bits = 0 if attempt < TRIES // 2 else generator.getrandbits(160) & format.shaping
            for field in format.fields:
                # A ninth bit selects the VGPRs; some sources take only scalars.
                vector = field.role == "alu" and (not attempt or generator.getrandbits(2))
                value = 256 * bool(vector) | 8 * generator.randrange(1, 8)
                bits = bits & ~field.mask | value << field.shift & field.mask
            yield match | bits & ~mask


def _forms_of(processor: str, wave_size: int, encodings: list[int]) -> set[int]:
    words = [[bits >> 32 * n & 0xFFFFFFFF for bits in encodings] for n in range(MOST_WORDS)]
    forms, _ = matcher(load_tables(processor), wave_size).match(np.array(words, np.uint32))
    return set(forms.tolist())


def check_banks(processor: str, wave_size: int, rounds: int, seed: int) -> Report:
    """Compare the text under each setting, for encodings whose plain text is LLVM's."""
    report, tables = Report(), load_tables(processor)
    with Probe(processor, wave_size) as probe:
        encodings = list(_of_every_form(processor, random.Random(seed)))
        encodings += generate_encodings(probe, rounds, seed)
        code, indices = decode_each(processor, wave_size, encodings)
        plain = code.texts(0, len(code))
        rows = [
            (bits, index)
            for bits, index, answer in zip(encodings, indices, probe.decode(encodings), strict=True)
            if answer and answer.text == plain[index]
        ]
        forms = _forms_of(processor, wave_size, [bits for bits, _ in rows])
        rows = [row for row in rows if _VGPR.search(plain[row[1]])]
        for banks in SETTINGS:
            texts = code.texts(0, len(code), banks=np.full(len(code), banks, np.uint8))
            answers = probe.decode((bits for bits, _ in rows), banks)
            for (bits, index), answer in zip(rows, answers, strict=True):
                if _PAST_THE_FILE.sub("", texts[index]) != (theirs := answer and answer.text):
                    where = f"{processor} {words_of(bits, code.size[index])} in banks {banks:#x}"
                    report.differences.append(f"{where}: {texts[index]!r} for {theirs!r}")
    missed = tables.canonical.copy()  # LLVM rejects the others
    missed[[INVALID_FORM, *forms]] = False
    for form in np.flatnonzero(missed):
        report.differences.append(f"{processor} {tables.op_names[tables.op[form]]}: form untried")
    report.counts.update(forms=len(forms), texts=len(SETTINGS) * len(rows))
    return report
