"""What only saves time changes no result: PC-relative callees and inert kernels."""

from collections import Counter
from functools import cache
from random import Random

import pytest

from benchmarks.generated import RETURN, frame
from gfxflow.proof import prove as proving
from gfxflow.proof.prove import prove
from gfxflow.proof.solver import discovery
from tests.proof.programs import build

SEEDS = range(12)
FUNCTIONS = 60

FRAME = "{call}".join(frame()) + RETURN
LEAF = "v_mov_b32 v0, 1\ns_setpc_b64 s[30:31]"
CALL = "s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, {0}@rel32@lo+4\ns_addc_u32 s5, s5, {0}@rel32@hi+12"
STRAYS = [
    "s_mov_b32 s30, 0",
    "s_mov_b32 s33, s8",
    "s_mov_b32 s5, s8",
    "s_add_i32 s32, s32, -16",
    "s_mov_b64 exec, 1",
    "v_mov_b32 v40, 0",
    "v_writelane_b32 v40, s8, 1",
    "v_writelane_b32 v40, s8, 7",
    "scratch_store_dword off, v1, s33",
    "scratch_store_dword off, v1, s32 offset:-16",
    "s_movreld_b32 s8, s9",
    "s_load_dword s31, s[30:31], 0",
    "v_mov_b32 v1, s30\nglobal_store_dword v[2:3], v1, off",
    "v_mov_b32 v1, s4\nglobal_store_dword v[2:3], v1, off",
    "s_call_b64 s[30:31], 0x7000",
    "s_cmp_eq_u32 s8, 0",
    "s_endpgm",
    "v_add_u32 v1, v2, v3",
]


@cache
def library(seed):
    """Copies of two functions, some with a stray instruction or branch, and some kernels."""
    random, text = Random(seed), []
    for number in range(FUNCTIONS):
        callee = random.randrange(0 if random.random() < 0.05 else number, FUNCTIONS)
        call = f"{CALL.format(f'f{callee}')}\ns_swappc_b64 s[30:31], s[4:5]"
        is_leaf = number > random.randrange(FUNCTIONS // 3, FUNCTIONS - 2)
        lines = (LEAF if is_leaf else FRAME.format(call=call)).strip().split("\n")
        # Nothing goes between a get-PC and the additions whose constants count from it.
        places = [n for n, line in enumerate(lines) if "@rel32" not in line]
        if random.random() < 0.3:
            place = random.choice(places)
            lines[place] = f"{random.choice(STRAYS)}\n{lines[place]}"
        if random.random() < 0.3:
            source, target = random.choice(places), random.randrange(len(lines))
            branch = random.choice(["s_cbranch_scc0", "s_cbranch_execz", "s_branch"])
            lines[source] = f"{branch} l{number}\n{lines[source]}"
            lines[target] = f"l{number}: {lines[target]}"
        text += [f"function f{number}", *lines]
    for number in range(FUNCTIONS):
        call = f"s_mov_b32 s32, 0\ns_call_b64 s[30:31], f{number}"
        text += [f"kernel k{number}", call, "s_endpgm"]
    for number in range(FUNCTIONS // 4):
        ends = ["s_endpgm", f"s_branch i{number}", "s_nop 0", "s_cbranch_scc0 1", ".long -1"]
        skip = random.choice(["s_cbranch_scc0", "s_branch"])
        text += [f"kernel i{number}", f"{skip} e{number}", f"s_cbranch_vccz t{number}"]
        text += [f"t{number}: s_mov_b32 s0, 1234", f"e{number}:", *random.choices(ends, k=2)]
    return build("\n".join(text))[0]


def outcome(result):
    # Where several instructions are to blame, any may be named.
    sites = [site._replace(reason=None, blocker=None) for site in result.sites]
    return sites, result.problems, result.protected.tolist(), result.transfers


@cache
def the_long_way(seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(discovery, "_pc_relative_callee", lambda *_: None)
        patch.setattr(proving, "inert_entries", lambda *_: {})
        result = prove(library(seed))
        return outcome(result), result.evaluations


@pytest.mark.sweep
def test_shortcuts_change_no_result():
    tally = Counter()
    for seed in SEEDS:
        result = prove(library(seed))
        tally.update(site.verdict for site in result.sites if site.kind == "return")
        with result.equations.borrowed() as analysis:
            tally.update(inert=len(analysis.inert), quick=result.evaluations)
        expected, evaluations = the_long_way(seed)
        tally.update(long=evaluations)
        assert outcome(result) == expected, seed
    assert min(tally["assumed"], tally["unresolved"], tally["inert"]) > 30
    assert tally["long"] > tally["quick"]
