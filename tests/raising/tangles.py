"""Kernels whose blocks branch to each other at random: loops with several entries, and callees."""

import random

import numpy as np

import gfxflow
from tests.patch.programs import kernel

_SCALARS, _VECTORS = range(12, 16), range(4, 8)
_FUEL, _DICE = "s10", "s11"
_TARGETS = ("gfx950", "gfx1100", "gfx90a", "gfx1201")
_ITEMS, _ROUNDS = 64, 8
_OPERATIONS = (
    "s_add_u32 s{s}, s{t}, {n}",
    "s_mov_b32 s{s}, s{t}",
    "s_mul_i32 s{s}, s{t}, {n}",
    "s_lshr_b64 s[12:13], s[14:15], 3",
    "s_mov_b32 s{s}, s11",
    "v_add_u32 v{v}, s{s}, v{w}",
    "v_mov_b32 v{v}, v{w}",
    "v_mov_b32 v{v}, v{w}",
    "v_xor_b32 v{v}, 0x80000000, v{w}",
    "v_and_b32 v{v}, 0x7fffffff, v{w}",
    "v_cvt_f32_u32 v{v}, v{w}",
    "v_lshlrev_b64 v[4:5], 1, v[6:7]",
    "v_mov_b32 v{v}, v8",
    "v_mov_b32 v{v}, v10",
    "v_xor_b32 v{v}, 0x80000000, v8",
    "v_cvt_f32_i32 v8, v{w}",
    "v_mad_u64_u32 v[10:11], vcc, v{v}, v{w}, v[10:11]",
    "v_readlane_b32 s{s}, v{v}, {n}",
    "v_cmp_gt_u32 s[12:13], v{v}, v{w}",
    "v_add_f32 v{v}, 1.0, v{w}\nv_min_f32 v{v}, 0x4f000000, v{v}",
    "ds_write_b32 v2, v{v}",
    "ds_read_b32 v{v}, v2\ns_waitcnt lgkmcnt(0)",
)
_ROLL = f"s_mul_i32 {_DICE}, {_DICE}, 69069\ns_add_u32 {_DICE}, {_DICE}, 1"


def _work(rng):
    lines = []
    for _ in range(rng.randrange(5)):
        (s, t), (v, w) = rng.choices(_SCALARS, k=2), rng.choices(_VECTORS, k=2)
        lines.append(rng.choice(_OPERATIONS).format(s=s, t=t, v=v, w=w, n=rng.randrange(2, 60)))
    if lines and rng.random() < 0.2:
        narrow = f"v_cmp_gt_u32 vcc, {rng.randrange(64)}, v0\ns_and_saveexec_b64 s[4:5], vcc"
        return [narrow, *lines, "s_mov_b64 exec, s[4:5]"]
    return lines


def _branch(rng, source, blocks, looping):
    """One that may go back burns fuel, so that each run ends."""
    bit, ahead = f"s_bitcmp1_b32 {_DICE}, {rng.randrange(8, 32)}", rng.randint(source + 1, blocks)
    if rng.random() >= looping:
        return [rng.choice([f"{bit}\ns_cbranch_scc1 b{ahead}"] * 2 + [f"s_branch b{ahead}"])]
    first, second = (rng.choice([source, rng.randint(0, source)]) for _ in range(2))
    burn = f"s_sub_i32 {_FUEL}, {_FUEL}, 1\n{_ROLL}"
    if rng.random() < 0.3:
        leave = f"s_cmp_lt_i32 {_FUEL}, 0\ns_cbranch_scc1 b{ahead}"
        return [burn, leave, *_work(rng), bit, f"s_cbranch_scc1 b{first}", f"s_branch b{second}"]
    again = f"s_cselect_b32 s6, {_FUEL}, 0\ns_cmp_gt_i32 s6, 0\ns_cbranch_scc1 b{first}"
    return [burn, bit, again]


def tangle(seed):
    rng = random.Random(seed)
    blocks, looping, calling = rng.randint(3, 12), rng.choice([0, 0.2, 0.5]), rng.choice([0, 0.3])
    lines = [f"s_load_dword {_DICE}, s[2:3], {4 * _ITEMS}", f"s_mov_b32 {_FUEL}, 20"]
    lines += ["ds_write_b32 v2, v0", "s_waitcnt lgkmcnt(0)", "v_cvt_f32_u32 v8, v0"]
    lines += [f"v_mad_u64_u32 v[10:11], vcc, {_DICE}, v0, 1"]
    lines += [f"s_add_u32 s{s}, {_DICE}, {s}" for s in _SCALARS]
    lines += [f"v_mul_lo_u32 v{v}, v0, {v}" for v in _VECTORS]
    for block in range(blocks):
        lines += [
            f"b{block}:",
            *_work(rng),
            *["s_call_b64 s[8:9], callee"] * (rng.random() < calling),
        ]
        lines += _branch(rng, block, blocks, looping)
    lines += [f"b{blocks}:", f"v_mov_b32 v1, {_FUEL}"]
    for register in (*(f"s{s}" for s in _SCALARS), *(f"v{v}" for v in _VECTORS)):
        lines += ["v_mul_lo_u32 v1, v1, 31", f"v_add_u32 v1, {register}, v1"]
    callee = ["callee:", *_work(rng), "s_setpc_b64 s[8:9]"]
    return kernel("\n".join(lines), vgprs=12, more="\n".join(callee))


def _answers(obj):
    """What it stores, for several rolls of the dice."""
    found = []
    for dice in np.random.default_rng(0).integers(0, 1 << 32, _ROUNDS):
        out = np.full(_ITEMS + 1, dice, np.uint32)
        obj.function("k").run(1, _ITEMS, (out,), max_steps=30_000)
        found.append(out.tolist())
    return found


def survives(seed):
    """Whether a tangle stores the same once it is retargeted."""
    old = tangle(seed)
    expected, new = _answers(old), old.retarget(_TARGETS[seed % len(_TARGETS)])
    try:
        return _answers(new) == expected
    except gfxflow.RunError:
        return False
