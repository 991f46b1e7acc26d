"""LLVM 22's recorded answers: `make conformance` checks far more, but needs LLVM."""

from collections import defaultdict
from pathlib import Path

import pytest

from gfxflow.isa.decoder import decode
from gfxflow.isa.instruction import Control

VECTORS = defaultdict(list)
for line in Path(__file__).with_name("vectors.tsv").read_text().splitlines()[1:]:
    processor, wave_size, *row = line.split("\t")
    VECTORS[processor, int(wave_size)].append(row)


def spread(ranges):
    return {register for first, count in ranges for register in range(first, first + count)}


def recorded(text):
    return spread(map(int, run.split("+")) for run in text.split())


@pytest.mark.parametrize(("processor", "wave_size"), VECTORS)
def test_size_text_reads_and_writes_equal_llvms(processor, wave_size):
    rows = VECTORS[processor, wave_size]
    assert len(rows) > 100
    blobs = [b"".join(bytes.fromhex(word)[::-1] for word in row[0].split()) for row in rows]
    code = decode(processor, [(32 * n, blob) for n, blob in enumerate(blobs)])
    code = code.with_wave_sizes(wave_size)
    texts = code.texts(0, len(code))
    for n, (words, text, reads, writes) in enumerate(rows):
        index = code.index_of(32 * n)
        found = code.at(index)
        if not text:
            assert found.control == Control.INVALID, words
            continue
        assert (found.text, texts[index]) == (text, text), words
        assert found.size == code.size[index] == len(blobs[n]), text
        assert spread((a.register, a.count) for a in found.reads) == recorded(reads), text
        assert spread((a.register, a.count) for a in found.writes) == recorded(writes), text
