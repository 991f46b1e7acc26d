"""No transfer that a concrete wave makes may lie outside a bounded site's destinations."""

import os
from collections import Counter
from functools import cache
from random import Random

import pytest

from gfxflow.proof.escapes import following as escapes
from gfxflow.proof.prove import prove
from gfxflow.proof.solver import discovery
from gfxflow.proof.solver.code.paths import Paths
from gfxflow.proof.solver.domain.values import High, Low
from gfxflow.proof.solver.equations import calls, frames, reaching
from tests.proof.interpreter import CALLER, Wave
from tests.proof.programs import build
from tests.proof.random_programs import TABLE, Writer

TARGETS = ["gfx942", "gfx1030", "gfx1250"]
SEEDS = range(int(os.environ.get("GFXFLOW_RANDOM_PROGRAMS", "45")))
RUNS = 12


@cache
def random_program(seed):
    target = TARGETS[seed % len(TARGETS)]
    writer = Writer(seed, target)
    lines = writer.program()
    texts = {n: line for n, line in enumerate(lines) if "_" in line.split()[0]}
    code = "\n".join(f"i{n}: {line}" if n in texts else line for n, line in enumerate(lines))
    data = f'.section .data.rel.ro,"aw"\n.p2align 3\ntable: .quad {", ".join(TABLE)}'
    program, labels = build(code, target, data)
    addresses = [labels[f"i{n}"] for n in texts]
    following = [*addresses[1:], labels["text_end"]]
    listing = dict(zip(addresses, zip(texts.values(), following, strict=True), strict=True))
    exported = [labels[line.split()[1]] for line in lines if line.startswith("exported")]
    return program, labels, listing, exported, writer.wave_size


def faults_of(seed, tally):
    """Yield each way in which some runs of a program contradict its proof."""
    program, labels, listing, exported, wave_size = random_program(seed)
    result = prove(program)
    sites = {site.address: site for site in result.sites}
    table = {labels["table"] + 8 * n: labels[name] for n, name in enumerate(TABLE)}
    functions = {labels[name] for name in TABLE}
    random = Random(seed)
    for _ in range(RUNS):
        wave = Wave(listing, labels, table, wave_size, random)
        entry = random.choice([labels["main"]] * 3 + exported)
        if entry != labels["main"]:
            wave.write("s30", CALLER, 64)
        for address, destination in wave.transfers(entry, steps=1500):
            site = sites[address]
            tally[site.verdict] += 1
            if site.verdict == "unresolved":
                break  # the open-object assumption may fail from here on
            if destination not in site.targets + site.external:
                yield f"seed {seed}: {address:#x} went to {destination}, but {site}"
                break
            if destination in site.targets and destination not in result.protected:
                yield f"seed {seed}: {destination:#x} is not protected"
        for address in wave.stored & functions:
            tally["escape"] += 1
            procedure = result.analysis.procedures.get((program.instructions.index_of(address), 30))
            if procedure is None or None not in procedure.callers.rows:
                yield f"seed {seed}: {address:#x} was stored, but is not open to outside code"


def test_no_run_contradicts_a_proof():
    tally = Counter()
    assert [fault for seed in SEEDS for fault in faults_of(seed, tally)] == []
    # An analysis that resolves nothing would pass too.
    assert tally["proven"] + tally["assumed"] > 4 * tally["unresolved"]
    assert tally["escape"] > 50


def always(answer):
    def equation(*_):
        yield from ()
        return answer

    return equation


def any_two_halves(low, high):
    return high.offset if (type(low), type(high)) == (Low, High) else None


BREAKAGES = {
    "halves need not match": (discovery, "paired_offset", any_two_halves),
    "callees keep everything": (calls, "_keeps", always(True)),
    "callees miss the stack": (frames, "survives_call", always(True)),
    "exec is ignored": (reaching, "_is_active", always(True)),
    "branches bring no values": (Paths, "_branches_into", lambda *_: []),
    "nothing escapes": (escapes, "sources", always({})),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_runs_catch_a_broken_analysis(breakage, monkeypatch):
    monkeypatch.setattr(*BREAKAGES[breakage])
    assert any(fault for seed in SEEDS for fault in faults_of(seed, Counter()))
