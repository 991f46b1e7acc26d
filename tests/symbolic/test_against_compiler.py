"""Equivalence on compiled code, against evaluation of the source that it was compiled from."""

import random

import pytest

import gfxflow
from gfxflow.machine.registers import VGPR0
from gfxflow.symbolic.algebra import z3_solver as solver
from gfxflow.symbolic.algebra.concrete import TermValues
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.terms import Terms, parts_of
from gfxflow.symbolic.evaluation.outcome import Subject, final_state
from gfxflow.symbolic.search import NOT_EVALUATED
from tests.programs import few
from tools import chains
from tools.chains import MISCOMPILED, WORD, compile_text


def both_levels(text, target, suffix="ll", *flags):
    levels = (compile_text(text, target, level, *flags, suffix=suffix) for level in ("-O0", "-O2"))
    return [gfxflow.assemble(assembly, target) for assembly in levels]


@pytest.fixture
def no_solver(monkeypatch):
    monkeypatch.setattr(solver, "find_spec", lambda name: None)


@pytest.mark.parametrize("kernels", [False, True])
def test_the_bitop3_miscompile_is_different(kernels, no_solver):
    diff = gfxflow.diff(*both_levels(chains.module([MISCOMPILED], kernels=kernels), "gfx950"))
    function = diff.function("f0")
    example = function.counterexample
    assert (diff.verdict, function.status) == ("changed", "different")
    assert example.formulas == ("a & c", "(a | b) & c")
    inputs = {f"%{letter}": example.inputs[text] for letter, text in example.legend.items()}
    assert example.values == (inputs["%a"] & inputs["%c"], chains.evaluate(MISCOMPILED, inputs))
    assert example.values[0] != example.values[1]
    assert function.results == ("store32(arg3 + 4 * workitem_x)" if kernels else "v0",)
    assert function.results[0] in function.assumptions[0]


@pytest.mark.parametrize(
    ("target", "count"),
    [
        pytest.param("gfx950", 300, marks=pytest.mark.sweep),
        ("gfx1250", 60),
        ("gfx1100", 50),
        ("gfx906", 50),
    ],
)
@pytest.mark.parametrize("kernels", [False, True])
def test_different_is_exactly_the_miscompiled_chains(target, count, kernels, no_solver):
    rng = random.Random(0)
    programs = [MISCOMPILED, *(chains.random_chain(rng) for _ in range(count))]
    counts = chains.survey(programs, target, kernels=kernels)
    assert set(counts) <= {("identical", False), ("equivalent", False), ("different", True)}
    assert bool(counts["different", True]) == (target in ("gfx950", "gfx1250"))


def signed(value, bits=32):
    return value - (value >> bits - 1 << bits)


# IR that defines {r} from {a} and {b}, and what it computes. {k} is a constant from 1 to 31.
OPERATIONS = {
    "{r} = add i32 {a}, {b}": lambda a, b, k: a + b,
    "{r} = sub i32 {a}, {b}": lambda a, b, k: a - b,
    "{r} = mul i32 {a}, {b}": lambda a, b, k: a * b,
    "{r} = xor i32 {a}, {b}": lambda a, b, k: a ^ b,
    "{r} = or i32 {a}, {b}": lambda a, b, k: a | b,
    "{r} = sub i32 {k}00, {a}": lambda a, b, k: 100 * k - a,
    "{r} = and i32 {a}, {k}777": lambda a, b, k: a & 1000 * k + 777,
    "{r} = shl i32 {a}, {k}": lambda a, b, k: a << k,
    "{r} = lshr i32 {a}, {k}": lambda a, b, k: a >> k,
    "{r} = ashr i32 {a}, {k}": lambda a, b, k: signed(a) >> k,
    "{r} = udiv i32 {a}, {k}": lambda a, b, k: a // k,
    "{r}n = and i32 {b}, 31; {r} = shl i32 {a}, {r}n": lambda a, b, k: a << (b & 31),
    "{r}n = and i32 {b}, 31; {r} = ashr i32 {a}, {r}n": lambda a, b, k: signed(a) >> (b & 31),
    "{r}n = lshr i32 {a}, {k}; {r} = and i32 {r}n, 127": lambda a, b, k: a >> k & 127,
    "{r}n = trunc i32 {a} to i8; {r} = sext i8 {r}n to i32": lambda a, b, k: signed(a & 255, 8),
    "{r} = call i32 @llvm.fshr.i32(i32 {a}, i32 {b}, i32 {k})": lambda a, b, k: (a << 32 | b) >> k,
    "{r} = call i32 @llvm.bswap.i32(i32 {a})": lambda a, b, k: int.from_bytes(a.to_bytes(4)[::-1]),
    "{r} = call i32 @llvm.smin.i32(i32 {a}, i32 {b})": lambda a, b, k: min(a, b, key=signed),
    "{r} = call i32 @llvm.umax.i32(i32 {a}, i32 {b})": lambda a, b, k: max(a, b),
    "{r}c = icmp sle i32 {a}, {b}; {r} = select i1 {r}c, i32 {k}, i32 {b}": (
        lambda a, b, k: k if signed(a) <= signed(b) else b
    ),
    "{r}c = icmp ugt i32 {a}, {b}; {r}z = zext i1 {r}c to i32; {r} = sub i32 {a}, {r}z": (
        lambda a, b, k: a - (a > b)
    ),
    "{r}x = sext i32 {a} to i64; {r}y = sext i32 {b} to i64; {r}p = mul i64 {r}x, {r}y; "
    "{r}h = lshr i64 {r}p, {k}; {r} = trunc i64 {r}h to i32": (
        lambda a, b, k: signed(a) * signed(b) >> k
    ),
    "{r}x = zext i32 {a} to i64; {r}y = sext i32 {b} to i64; {r}p = sub i64 {r}x, {r}y; "
    "{r}h = ashr i64 {r}p, {k}; {r} = trunc i64 {r}h to i32": lambda a, b, k: a - signed(b) >> k,
}


def arithmetic_program(rng, name, uniform):
    """Return a device function of a, b and c, in SGPRs if `uniform`, and its meaning."""
    steps = [
        (rng.choice(list(OPERATIONS)), n + 2, rng.randrange(n + 2), rng.randint(1, 31))
        for n in range(3)
    ]
    parameters = ", ".join(f"i32 {'inreg' * uniform} %v{n}" for n in range(3))
    body = [
        text.format(r=f"%v{a + 1}", a=f"%v{a}", b=f"%v{b}", k=k).replace("; ", "\n")
        for text, a, b, k in steps
    ]

    def meaning(*values):
        for text, a, b, k in steps:
            values += (OPERATIONS[text](values[a], values[b], k) & WORD,)
        return values[-1]

    return "\n".join([f"define i32 @{name}({parameters}) {{", *body, "ret i32 %v5", "}"]), meaning


@pytest.mark.parametrize("target", few(["gfx942", "gfx803", "gfx1030", "gfx1201", "gfx1250"]))
def test_integer_code_has_the_values_of_its_source(target):
    rng = random.Random(target)
    programs = {f"f{n}": arithmetic_program(rng, f"f{n}", n % 2) for n in range(150)}
    builds = both_levels("\n".join(text for text, _ in programs.values()), target)
    evaluated = 0
    for layout in (build._layout for build in builds):
        for function in layout.functions:
            terms = Terms()
            result = final_state(Subject(layout, function), terms, Normalizer(terms), ()).get(VGPR0)
            if result.traits & NOT_EVALUATED:
                continue
            evaluated += 1
            for _ in range(12):
                values = [rng.choice([rng.getrandbits(32), 0, 1, 2**31, WORD]) for _ in range(3)]
                given = {f"{file}{n}": x for n, x in enumerate(values) for file in "sv"}
                given |= {f"s{n + first}": x for n, x in enumerate(values) for first in (4, 16)}
                run = TermValues(
                    parts_of([result]), lambda term, given=given: given.get(term.value, 77)
                )
                assert run.values[result] == programs[function.name][1](*values), function.name
    assert evaluated > 0.9 * 2 * len(programs)


def test_the_solver_proves_arithmetic_and_finds_a_needle():
    def module(*bodies):
        lines = (
            f"unsigned f{n}(unsigned a, unsigned b) {{ return {x}; }}" for n, x in enumerate(bodies)
        )
        return "\n".join(lines)

    before = module("(a ^ b) + 2 * (a & b)", "a + (a * 3 + b == 0x12345678)")
    after = module("a + b", "a")
    old, new = both_levels(before, "gfx942", "c")[0], both_levels(after, "gfx942", "c")[1]
    diff = gfxflow.diff(old, new)
    assert list(diff.functions.status) == ["equivalent", "different"]
    inputs = diff.function("f1").counterexample.inputs
    assert (3 * inputs["v0"] + inputs["v1"]) & WORD == 0x12345678


KERNELS = """
#define ID __builtin_amdgcn_workitem_id_x()
#define KERNEL __attribute__((amdgpu_kernel)) void
#define GLOBAL __attribute__((address_space(1)))
KERNEL packed(GLOBAL unsigned *p, unsigned mask) {
    p[4 * ID + 3] = (p[4 * ID] | p[4 * ID + 1]) & mask;
}
KERNEL uniform(GLOBAL unsigned *out, unsigned a, unsigned b) { *out = a & ~b; }
KERNEL wide(GLOBAL unsigned long *out, GLOBAL unsigned long *in) { out[ID] = in[ID] ^ ~in[ID + 1]; }
KERNEL narrow(GLOBAL short *out, GLOBAL signed char *in) { out[ID] = in[ID]; }
KERNEL reloaded(GLOBAL unsigned *out, GLOBAL unsigned *in) { out[ID] = 1; out[ID + 64] = in[ID]; }
KERNEL grid(unsigned *out, unsigned *in, unsigned mask) {
    int i = __builtin_amdgcn_workgroup_id_x() * 256 + ID;
    out[i] = in[i] & mask;
}
unsigned device(unsigned a, unsigned b, unsigned c) { unsigned t = a ^ b; return t & ~c; }
void pointer(unsigned *out, unsigned a) { out[2] = ~a; }
"""


@pytest.mark.parametrize("target", ["gfx803", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1250"])
def test_unoptimized_c_is_followed_through_its_stack(target):
    old, new = both_levels(KERNELS, target, "c")
    table = gfxflow.diff(old, new).functions
    # On gfx8 a device function finds its stack through a pointer that it is given.
    undecided = ["device", "pointer"] * (target == "gfx803")
    assert list(table[table.status != "equivalent"].name) == undecided, list(table.reason)
    assert "different" not in set(table.status)
