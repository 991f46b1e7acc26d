"""Slicing and sharing blocks changes no chain, and a long chain costs what its length says."""

import random

import pytest

from gfxflow.semantics.footprint import footprint
from gfxflow.semantics.meaning import plain_meaning
from gfxflow.symbolic import slices
from gfxflow.symbolic.algebra import tables
from gfxflow.symbolic.chains import chains_of, find_chains
from gfxflow.symbolic.evaluation.outcome import Subject
from tests.symbolic.test_status import functions

# Exec never becomes 0 here: a slice tells what an instruction computes even if no lane runs it.
LINES = [
    *["v_and_b32 {v}, {v}, {v}", "v_xor_b32 {v}, {s}, {v}", "v_bfi_b32 {v}, {v}, {v}, {v}"] * 2,
    *("v_or_b32 {v}, 0xff, {v}", "v_lshl_or_b32 {v}, {v}, {n}, {v}", "s_xor_b32 {s}, {s}, {s}"),
    *("v_mov_b32 {v}, {v}", "v_mov_b32 {v}, {s}", "s_mov_b32 {s}, {n}", "v_swap_b32 {v}, {v}"),
    *("v_add_u32 {v}, {v}, {v}", "v_sqrt_f32 {v}, {v}", "ds_read_b32 {v}, {v}"),
    *("v_cmp_lt_u32 {m}, {s}, {v}", "v_cndmask_b32 {v}, {v}, {v}, vcc", "s_orn2_b64 {m}, {m}, vcc"),
    *("v_cmp_gt_u32 vcc, {s}, {v}", "s_andn2_b64 {m}, vcc, {m}"),
    *("s_and_saveexec_b64 {m}, {m}", "s_mov_b64 exec, {m}", "s_mov_b64 {m}, exec"),
    *("s_or_saveexec_b64 {m}, -1", "s_cselect_b32 {s}, {s}, {s}", "v_readfirstlane_b32 {s}, {v}"),
    *("v_writelane_b32 v9, {s}, {n}", "v_readlane_b32 {s}, v9, {n}", "v_mov_b32 v9, {v}"),
    *("scratch_store_dword off, {v}, s32", "scratch_load_dword {v}, off, s32"),
]


def random_block(rng):
    class Operands(dict):
        def __missing__(self, kind):
            n = rng.randrange(4)
            return {"v": f"v{n}", "s": f"s{n}", "m": f"s[{8 + 2 * n}:{9 + 2 * n}]", "n": n % 2}[
                kind
            ]

    return "; ".join(rng.choice(LINES).format_map(Operands()) for _ in range(rng.randint(2, 16)))


def subjects(bodies):
    layout = functions(bodies)._layout
    return [Subject(layout, function) for function in layout.functions]


def rows(chains):
    """Which instruction first wrote an input, and so its letter, depends on those that are run."""
    return [
        (c.address, c.result[1:4], len(c.inputs), sorted(c.function.rows), len(c.function.ignored))
        for c in chains
    ]


@pytest.mark.parametrize("start", ["", "s_branch 0; "])
def test_a_slice_gives_the_chains_of_its_whole_block(start, monkeypatch):
    rng = random.Random(start)
    found = subjects({f"f{n}": start + random_block(rng) for n in range(600)})
    sliced = list(map(rows, chains_of(found, only_last=False)))
    assert sum(map(len, sliced)) > 1000
    slice_of = slices.Slicer.slice

    def whole(slicer, subject, block):
        steps, settings = (
            slice_of(slicer, subject, block),
            subject.settings(block.start, block.stop),
        )
        found = {}
        for offset, setting in enumerate(settings if steps else []):
            instruction = subject.code.at(block.start + offset)
            bitwise = steps[offset].bitwise if offset in steps else slices.Bitwise.NO
            meaning, touched = plain_meaning(instruction, setting), footprint(instruction, setting)
            found[offset] = slices.SliceStep(meaning, instruction.mnemonic, bitwise, touched.writes)
        return found

    monkeypatch.setattr(slices.Slicer, "slice", whole)
    assert list(map(rows, chains_of(found, only_last=False))) == sliced


def test_a_shared_block_has_its_own_addresses():
    block = "s_branch 0; v_add_u32 v1, v1, v2; v_and_b32 v0, v0, v1; v_not_b32 v0, v0"
    found = subjects({"f": block, "g": block})
    for subject, (chain,) in zip(found, chains_of(found, only_last=True), strict=True):
        start = subject.function.address
        assert (chain.address, chain.result.length) == (start + 12, 2)
        assert chain.inputs == {"a": "v0", "b": f"v1@{start + 4:#x}"}


def test_each_link_of_a_long_chain_is_lifted_once(monkeypatch):
    link = "v_xor_b32 v0, v0, v1; v_bfi_b32 v0, v0, v2, v1; v_and_b32 v3, 7, v0"
    calls, compose = [], tables.compose
    monkeypatch.setattr(tables, "compose", lambda *args: calls.append(1) or compose(*args))
    (subject,) = subjects({"f": "; ".join([link] * 200)})
    ends = [chain for chain in find_chains(subject) if chain.result.is_last]
    assert [chain.result.length for chain in ends] == list(range(3, 402, 2))
    assert len(calls) <= 2 * 600  # for the table, and for the formula
