"""Compare the decoder with LLVM 22: the tables, generated encodings, banks and real code."""

import argparse
import itertools
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor

from gfxflow.binary.containers.entry import EntryKind
from gfxflow.binary.containers.walk import walk
from gfxflow.machine.traits import PROCESSORS
from tools import corpus, tables
from tools.isagen.banks_check import check_banks
from tools.isagen.corpus_check import check_objects
from tools.isagen.encodings import GENERATIONS, WAVE_SIZES
from tools.isagen.generated_check import Report, check_generated
from tools.isagen.llvm import executable
from tools.isagen.names import Names

PARTS = ("tables", "generated", "banks", "corpus")
SMALL_PACKAGE = "jax"
SHOWN = 5  # differences for each processor or object
BATCH_BYTES = 16 << 20


def check_table(generation: str, names: Names) -> Report:
    report = Report(differences=tables.update(generation, names, check=True))
    report.counts["files"] += 1
    return report


def readers() -> Iterator[tuple[str, int]]:
    for generation, families in GENERATIONS.items():
        yield from itertools.product(itertools.chain(*families), WAVE_SIZES[generation])


def batches(package: str) -> Iterator[list[str]]:
    """Group a package's code objects, so that small ones share the work on their encodings."""
    batch, size = [], 0
    for entry in walk(corpus.fetch(package)):
        if entry.kind == EntryKind.CODE_OBJECT:
            batch.append(entry.source)
            size += entry.size or 0
            if size > BATCH_BYTES:
                yield batch
                batch, size = [], 0
    yield batch


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run just these parts")
    parser.add_argument("--whole-corpus", action="store_true", help="not just the small wheel")
    parser.add_argument("--rounds", type=int, default=2, help="encodings per opcode and target")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    parts = options.only or PARTS
    settings = options.rounds, options.seed
    executable()

    jobs: dict[str, list[Future[Report]]] = {}
    with ProcessPoolExecutor() as pool:
        if "tables" in parts:
            names = Names()
            jobs["tables"] = [pool.submit(check_table, g, names) for g in reversed(GENERATIONS)]
        if "generated" in parts:
            jobs["generated"] = [pool.submit(check_generated, *r, *settings) for r in readers()]
        if "banks" in parts:
            banked = (r for r in readers() if PROCESSORS[r[0]].traits.vgpr_banks)
            jobs["banks"] = [pool.submit(check_banks, *r, *settings) for r in banked]
        if "corpus" in parts:
            for package in corpus.packages() if options.whole_corpus else [SMALL_PACKAGE]:
                jobs[package] = [pool.submit(check_objects, batch) for batch in batches(package)]
        failed = False
        for name, futures in jobs.items():
            report = Report()
            for future in futures:
                report.add(future.result())
            counts = ", ".join(f"{count:,} {kind}" for kind, count in report.counts.items())
            print(f"{name}: {counts}; {len(report.differences):,} differ", flush=True)
            for _, lines in itertools.groupby(report.differences, lambda line: line.split()[0]):
                for line in itertools.islice(lines, SHOWN):
                    print(f"  {line}")
            failed |= bool(report.differences)
    return failed


if __name__ == "__main__":
    sys.exit(main())
