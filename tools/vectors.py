"""Record LLVM's answers for a sample of generated encodings, for tests that need no LLVM."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from tools.isagen.encodings import format_of, generation_of
from tools.isagen.generated_check import generate_encodings, is_listed, opcodes_of
from tools.isagen.llvm import Probe
from tools.isagen.oracle import decode_each, llvm_facts, words_of

PATH = Path(__file__).parents[1] / "tests" / "isa" / "vectors.tsv"
READERS = (
    *(("gfx803", 64), ("gfx906", 64), ("gfx90a", 64), ("gfx950", 64), ("gfx1010", 64)),
    *(("gfx1030", 32), ("gfx1100", 32), ("gfx1151", 64), ("gfx1201", 32), ("gfx1250", 32)),
)
PER_KIND = 6  # for each format and size


def _runs(registers: Iterable[int]) -> str:
    """Write register numbers as first+count."""
    groups = itertools.groupby(enumerate(sorted(registers)), lambda pair: pair[1] - pair[0])
    runs = ([register for _, register in group] for _, group in groups)
    return " ".join(f"{run[0]}+{len(run)}" for run in runs)


def rows(processor: str, wave_size: int) -> Iterator[list[str]]:
    generation = generation_of(processor)
    with Probe(processor, wave_size) as probe, Probe(processor, 96 - wave_size) as other:
        encodings = generate_encodings(probe, rounds=1, seed=0)
        answers, others = probe.decode(encodings), other.decode(encodings)
    code, indices = decode_each(processor, wave_size, encodings)
    kinds = defaultdict(list)
    for bits, index, answer, elsewhere in zip(encodings, indices, answers, others, strict=True):
        if answer and not is_listed(generation, bits, answer, code.at(index)):
            opcode = opcodes_of(generation)[answer.opcode]
            facts = llvm_facts(answer, opcode, code.at(index).op, generation, wave_size)
            row = [words_of(bits, facts.size), facts.text, _runs(facts.reads), _runs(facts.writes)]
            kinds[format_of(generation, bits).name, facts.size].append(row)
        elif not answer and not elsewhere and code.at(index).canonical:
            kinds["rejected", bits >> 30 & 3].append([words_of(bits, 20), "", "", ""])
    for kind in sorted(kinds):
        for row in kinds[kind][:: max(1, len(kinds[kind]) // PER_KIND)][:PER_KIND]:
            yield [processor, str(wave_size), *row]


def main() -> None:
    lines = ["# Written by `make tables`: processor, wave size, words, LLVM's text, reads, writes"]
    lines += ["\t".join(row) for reader in READERS for row in rows(*reader)]
    PATH.write_text("\n".join(lines) + "\n", encoding="ascii", newline="\n")
    print(f"{len(lines) - 1} vectors written")


if __name__ == "__main__":
    main()
