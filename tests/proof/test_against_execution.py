"""No run of a concrete wave may contradict a proof. `tools.random_proofs` runs more programs."""

from collections import Counter
from functools import cache

import pytest

from gfxflow.binary.assembler import assemble
from gfxflow.proof.escapes import following
from gfxflow.proof.solver import discovery
from gfxflow.proof.solver.code.paths import Paths
from gfxflow.proof.solver.domain.values import High, Low
from gfxflow.proof.solver.equations import calls, frames, reaching
from tests.programs import few
from tests.proof.machines import MACHINES
from tests.proof.random_objects import build, source
from tests.proof.random_programs import TURNS, draft
from tests.proof.random_rules import RULES
from tests.proof.witness import Witness, proof_of
from tools import random_proofs

SEEDS = range(1000, 1000 + 7 * len(TURNS))


def seeds_of(rule):
    return [seed for seed in SEEDS if TURNS[seed % len(TURNS)] == rule]


@cache
def programs():
    return dict(zip(SEEDS, build([draft(seed) for seed in SEEDS]), strict=True))


@cache
def outcome(seed):
    witness = Witness(programs()[seed])
    return witness.contradiction(), witness.tally


@pytest.mark.parametrize("rule", [*RULES, None])
def test_no_run_contradicts_a_proof(rule):
    found = {seed: outcome(seed)[0] for seed in seeds_of(rule)}
    assert {seed: text for seed, text in found.items() if text} == {}


def test_runs_put_the_proofs_to_the_test():
    """An analysis that resolves nothing is never contradicted either."""
    tally = sum((outcome(seed)[1] for seed in SEEDS), Counter())
    assert tally["programs proven"] + tally["programs assumed"] > 0.4 * len(SEEDS)
    assert tally["programs that ran a bounded site"] > 0.75 * len(SEEDS)
    assert min(tally["transfers proven"], tally["transfers assumed"]) > 10 * len(SEEDS)
    assert tally["transfers"] > 8 * tally["transfers unresolved"]
    assert tally["escapes"] > len(SEEDS)
    assert tally["sites confirmed"] > 4 * len(SEEDS)
    assert {built.draft.machine for built in programs().values()} == set(MACHINES)
    assert {rule for built in programs().values() for rule in built.draft.rules} == set(RULES)


def claims(result):
    """What a proof says, with code addresses taken from the kernel's entry."""
    start = min(result.transfers.entries)
    sites = [
        (site.address - start, site.verdict, [to - start for to in site.targets], site.assumptions)
        for site in result.sites
    ]
    return sites, [entry - start for entry in result.transfers.entries]


@pytest.mark.parametrize("rule", ["exported-pointer", "flat-offset", "dual-issue", "moved-stack"])
def test_a_program_cut_from_a_batch_has_the_proof_of_one_linked_alone(rule):
    built = programs()[seeds_of(rule)[0]]
    alone = assemble(source(built.draft), built.draft.machine.name)
    assert claims(proof_of(built.elf)) == claims(proof_of(alone))


def test_the_tool_prints_a_wrong_proof_and_fails(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["random_proofs", "--first", "7", "--programs", "1"])
    monkeypatch.setattr(Witness, "contradiction", lambda _: "it went astray")
    assert random_proofs.main() == 1
    printed = capsys.readouterr().out
    assert f"seed 7, {draft(7).machine}" in printed
    assert f"it went astray\n{source(draft(7))}" in printed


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
    "nothing escapes": (following.Follower, "escaped", lambda *_: []),
}


@pytest.mark.parametrize("breakage", few(BREAKAGES))
def test_runs_catch_a_broken_analysis(breakage, monkeypatch):
    def is_caught(built):
        with monkeypatch.context() as patch:
            patch.setattr(*BREAKAGES[breakage])
            found = Witness(built).contradiction()
        return found and not outcome(built.draft.seed)[0]

    assert any(map(is_caught, sorted(programs().values(), key=lambda built: len(built.listing))))
