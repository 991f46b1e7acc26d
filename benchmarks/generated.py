"""Large gfx942 objects with many calls, generated from a seed."""

from itertools import count
from pathlib import Path
from random import Random

from benchmarks.harness import SCRATCH
from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.image import Image
from gfxflow.files import atomic_write

TARGET = "gfx942"
BODIES = 256
BODY_LENGTH = 960
BODIES_PER_FUNCTION = 3

# What clang puts around a function that makes calls.
_PROLOGUE = """
s_mov_b32 s{temporary}, s33
s_mov_b32 s33, s32
s_or_saveexec_b64 s[2:3], -1
scratch_store_dword off, v{lanes}, s33 offset:{offset}
s_mov_b64 exec, s[2:3]
v_writelane_b32 v{lanes}, s{temporary}, {count}
{before}s_add_i32 s32, s32, {size}
{after}"""
_EPILOGUE = """
{restores}s_mov_b32 s32, s33
v_readlane_b32 s{temporary}, v{lanes}, {count}
s_or_saveexec_b64 s[2:3], -1
scratch_load_dword v{lanes}, off, s33 offset:{offset}
s_mov_b64 exec, s[2:3]
s_mov_b32 s33, s{temporary}
"""
RETURN = "s_setpc_b64 s[30:31]\n"
WORK = [
    "v_add_u32 v{v}, v{w}, v{x}",
    "v_mov_b32 v{v}, s{s}",
    "v_fma_f32 v{v}, v{w}, v{x}, v{v}",
    "v_and_b32 v{v}, {k}, v{w}",
    "v_lshl_add_u64 v[{e}:{e}+1], v[{e}:{e}+1], 2, s[{p}:{p}+1]",
    "v_cndmask_b32 v{v}, v{w}, v{x}, vcc",
    "s_add_i32 s{s}, s{p}, {k}",
    "s_mov_b32 s{s}, s{p}",
    "s_waitcnt lgkmcnt(0)",
    "ds_read_b32 v{v}, v{w} offset:{k}",
    "global_load_dword v{v}, v[{e}:{e}+1], off offset:{k}",
    "global_store_dword v[{e}:{e}+1], v{v}, off",
]


def frame(lanes=40, temporary=0, sgprs=(30, 31), vgprs=(), locals_size=0, early=1):
    """Return a prologue and its epilogue. ``early`` SGPRs are saved before the stack grows."""
    saves = [f"v_writelane_b32 v{lanes}, s{s}, {n}\n" for n, s in enumerate(sgprs)]
    restores = [f"v_readlane_b32 s{s}, v{lanes}, {n}\n" for n, s in enumerate(sgprs)]
    saves += [f"scratch_store_dword off, v{v}, s33 offset:{4 * n}\n" for n, v in enumerate(vgprs)]
    restores += [f"scratch_load_dword v{v}, off, s33 offset:{4 * n}\n" for n, v in enumerate(vgprs)]
    offset = 4 * len(vgprs) + locals_size
    fields = {"lanes": lanes, "temporary": temporary, "count": len(sgprs), "offset": offset}
    before, after = "".join(saves[:early]), "".join(saves[early:])
    return (
        _PROLOGUE.format(before=before, after=after, size=offset // 16 * 16 + 16, **fields),
        _EPILOGUE.format(restores="".join(reversed(restores)), **fields),
    )


def _random_frame(random):
    """Frames differ in their size, in what they save and in where, as a library's do."""
    lanes, *vgprs = random.sample([*range(40, 48), *range(56, 64)], random.randint(1, 8))
    sgprs = [30, 31, *[34, 35, 36, 37, 38, 39, 48, 49, 50, 51][: random.randrange(11)]]
    temporary, size = random.choice([0, 1, 16, 17]), 4 * random.randrange(64)
    return frame(lanes, temporary, sgprs, vgprs, size, random.randrange(len(sgprs)))


def _call(callee):
    return (
        f"s_getpc_b64 s[0:1]\ns_add_u32 s0, s0, {callee}@rel32@lo+4\n"
        f"s_addc_u32 s1, s1, {callee}@rel32@hi+12\ns_swappc_b64 s[30:31], s[0:1]\n"
    )


def _function(name, text):
    return f".p2align 2\n.type {name},@function\n{name}:\n{text}.size {name}, .-{name}\n"


def _kernel(name, callees, work=""):
    code = "s_mov_b32 s32, 0\n" + work + "".join(map(_call, callees)) + "s_endpgm\n"
    return (
        f".text\n.globl {name}\n.protected {name}\n.p2align 8\n{_function(name, code)}"
        f".rodata\n.p2align 6\n.amdhsa_kernel {name}\n.amdhsa_next_free_vgpr 64\n"
        ".amdhsa_next_free_sgpr 96\n.amdhsa_accum_offset 64\n.end_amdhsa_kernel\n.text\n"
    )


def _body(random, labels):
    """Return ordinary work in nested conditions and loops, with a branch every 20 or so."""

    def work():
        pick = random.randrange
        return [
            random.choice(WORK).format(
                **{name: pick(32) for name in "vwx"},
                e=2 * pick(16),
                s=pick(4, 20),
                p=2 * pick(2, 10),
                k=4 * pick(64),
            )
            for _ in range(pick(4, 20))
        ]

    def region(depth):
        inner = work() + (region(depth + 1) if depth < 3 and random.random() < 0.6 else [])
        label, other = f".L{next(labels)}", f".L{next(labels)}"
        mask = f"s[{20 + 2 * depth}:{21 + 2 * depth}]"
        divergent = ["v_cmp_lt_u32 vcc, v1, v2", f"s_and_saveexec_b64 {mask}, vcc"]
        divergent += [f"s_cbranch_execz {label}", *inner, f"{label}:"]
        divergent += [f"s_or_b64 exec, exec, {mask}"]
        loop = [f"{label}:", *inner, "s_cmp_lt_u32 s4, s5", f"s_cbranch_scc1 {label}"]
        either = [f"s_cbranch_scc0 {label}", *inner, f"s_branch {other}", f"{label}:", *work()]
        return work() + random.choice([divergent, divergent, loop, [*either, f"{other}:"]])

    lines = []
    while sum(not line.endswith(":") for line in lines) < BODY_LENGTH:
        lines += region(0)
    return "\n".join(lines) + "\n"


def _cached(name, make) -> Path:
    path = SCRATCH / name
    if not path.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as stream:
            stream.write(make())
    return path


def call_pairs(pairs) -> Path:
    """One kernel that calls as many leaf functions."""
    names = [f"f{n}" for n in range(pairs)]
    text = _kernel("main", names) + "".join(
        _function(n, "v_mov_b32 v0, 1\n" + RETURN) for n in names
    )
    return _cached(f"pairs-{pairs}.co", lambda: assemble(text, TARGET))


def exits(count, register) -> Path:
    """One function that may leave through a pair of SGPRs at each of many places."""
    jump = f"s_setpc_b64 s[{register}:{register + 1}]\n"
    text = "".join(f"s_cbranch_scc0 .L{n}\n{jump}.L{n}: v_mov_b32 v0, 1\n" for n in range(count))
    text = _kernel("main", ["f"]) + _function("f", text + RETURN)
    return _cached(f"exits-{count}-{register}.co", lambda: assemble(text, TARGET))


def _bodies(random):
    """Return the text that includes each of some bodies, which are assembled once."""
    labels, bodies = count(), []
    text = "".join(_function(f"b{n}", _body(random, labels)) for n in range(BODIES))
    pool = Image(assemble(text, TARGET), "bodies")
    for name, address, size, *_ in pool.symbols:
        if size:
            (SCRATCH / f"{name}.bin").write_bytes(pool.read(address, size))
            bodies.append(f'.incbin "{name}.bin"\n')
    return bodies


def library(functions) -> Path:
    """Functions of about 3,000 instructions. Half are leaves; the others call two each."""

    def make():
        bodies = _bodies(random := Random(functions))
        names = [f"f{n}" for n in range(functions)]
        parts = [_kernel(f"k{n}", names[n::100]) for n in range(100)]
        for number, name in enumerate(names):
            first, *rest = random.choices(bodies, k=BODIES_PER_FUNCTION)
            if number < functions // 2:
                calls = [_call(random.choice(names[number + 1 :])) + body for body in rest]
                prologue, epilogue = _random_frame(random)
                parts.append(_function(name, "".join([prologue, first, *calls, epilogue, RETURN])))
            else:
                parts.append(_function(name, first + "".join(rest) + RETURN))
        return assemble("".join(parts), TARGET, include=SCRATCH)

    return _cached(f"framed-{functions}.co", make)


def kernels(total) -> Path:
    """Kernels of about 3,000 instructions. One in ten calls a function, as in a real library."""

    def make():
        random, bodies = Random(total), _bodies(Random(total))
        leaves = [f"f{n}" for n in range(total // 100)]
        parts = [_function(name, random.choice(bodies) + RETURN) for name in leaves]
        for number in range(total):
            work = "".join(random.choices(bodies, k=BODIES_PER_FUNCTION))
            parts.append(_kernel(f"k{number}", [random.choice(leaves)] * (number % 10 == 0), work))
        return assemble("".join(parts), TARGET, include=SCRATCH)

    return _cached(f"kernels-{total}.co", make)
