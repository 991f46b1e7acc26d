"""Liveness and dataflow, against a search of every path through programs with known effects."""

import random
from dataclasses import dataclass, field

import pytest

from gfxflow.errors import SelectionError
from gfxflow.flow.registers import reaching
from gfxflow.flow.registers.dataflow import backward_slice, dataflow_graph, forward_slice
from gfxflow.flow.registers.liveness import live_registers, pressure
from gfxflow.machine.register_names import format_registers, parse_registers
from gfxflow.machine.registers import AGPRS, SGPRS, VGPRS, members, register_name
from tests.flow.programs import build, function, labels

# With one user SGPR pair; the generated code touches nothing else that a kernel starts with.
GIVEN = {"s0", "s1", "s2", "s3", "s4", "s5", "s6", "v0", "v1", "v2"}


@dataclass
class Step:
    """An instruction with its effects as the ISA manuals give them, by register name."""

    text: str
    reads: set[str] = field(default_factory=set)
    kills: set[str] = field(default_factory=set)
    keeps: set[str] = field(default_factory=set)
    branch: int | None = None
    falls: bool = True
    callee: list["Step"] | None = None
    skip: int | None = None


def plain_step(rng, target):
    s, t, u = (f"s{n}" for n in rng.choices(range(4, 11), k=3))
    v, w, x = (f"v{n}" for n in rng.choices(range(1, 8), k=3))
    pair = rng.choice((2, 4, 6))
    options = [
        Step(f"s_mov_b32 {s}, 5", kills={s}),
        Step(f"s_mul_i32 {s}, {t}, {u}", {t, u}, {s}),
        Step(f"s_cmov_b32 {s}, {t}", {t}, keeps={s}),
        Step(f"s_mulk_i32 {s}, 3", {s}, {s}),
        Step(f"v_mov_b32 {v}, {s}", {s}, {v}),
        Step(f"v_mov_b32 {v}, 1", kills={v}),
        Step(f"v_xor_b32 {v}, {w}, {x}", {w, x}, {v}),
        Step(f"v_fmac_f32 {v}, {w}, {x}", {v, w, x}, {v}),
        Step(f"v_writelane_b32 {v}, {s}, 3", {s}, keeps={v}),
        Step(f"v_readfirstlane_b32 {s}, {v}", {v}, {s}),
        Step(f"ds_read_b64 v[{pair}:{pair + 1}], {v}", {v}, {f"v{pair}", f"v{pair + 1}"}),
        Step(f"ds_write_b32 {v}, {w}", {v, w}),
    ]
    if target == "gfx942":
        a = f"a{rng.randrange(3)}"
        options += [
            Step(f"v_accvgpr_write_b32 {a}, {v}", {v}, {a}),
            Step(f"v_accvgpr_read_b32 {v}, {a}", {a}, {v}),
        ]
    if target == "gfx1030":
        options.append(Step(f"ds_read_u16_d16_hi {v}, {w}", {w}, keeps={v}))
    return rng.choice(options)


def random_group(rng, target, start, helpers):
    """Return a few instructions that no branch lands inside."""
    draw, wide = rng.random(), target == "gfx942"
    if draw < 0.1 and helpers:
        name = rng.choice(sorted(helpers))
        return [Step(f"s_call_b64 s[30:31], {name}", kills={"s30", "s31"}, callee=helpers[name])]
    if draw < 0.2:
        bits, mask, lanes = ("b64", "s[20:21]", "exec") if wide else ("b32", "s20", "exec_lo")
        saved = {"s20", "s21"} if wide else {"s20"}
        inside = [plain_step(rng, target) for _ in range(2)]
        narrow = Step(f"s_and_saveexec_{bits} {mask}, 1", kills=saved, skip=start + 3)
        return [narrow, *inside, Step(f"s_or_{bits} {lanes}, {lanes}, {mask}", saved)]
    if draw < 0.4 and target == "gfx1250":
        to, source = rng.choices(range(2), k=2)
        move = Step("v_mov_b32 v1, v2", {f"v{256 * source + 2}"}, {f"v{256 * to + 1}"})
        back = Step("v_mov_b32 v2, v1", {f"v{256 * source + 1}"}, {f"v{256 * to + 2}"})
        banks = Step(f"s_set_vgpr_msb {to << 6 | source}")
        return [banks, rng.choice([move, back]), Step("s_set_vgpr_msb 0")]
    return [plain_step(rng, target)]


def random_function(rng, target, name, length, helpers, closing):
    steps, landings, branches = [], [], []
    while len(steps) < length:
        landings.append(len(steps))
        if rng.random() < 0.2:
            branches.append(len(steps))
            steps.append(None)
        else:
            steps += random_group(rng, target, len(steps), helpers)
    landings.append(len(steps))
    steps.append(closing)
    for position in branches:
        goal = rng.choice(landings[1:])
        falls = goal <= position or rng.random() < 0.8
        op = "s_cbranch_scc0" if falls else "s_branch"
        steps[position] = Step(f"{op} .L{name}_{goal}", branch=goal, falls=falls)
    return steps, [f".L{name}_{n}: {step.text}" for n, step in enumerate(steps)]


def random_kernels(target, count, *, calls):
    rng, lines, kernels = random.Random(target), [], {}
    for number in range(count):
        helpers = {}
        for name in (f"f{number}", f"g{number}") * calls:
            closing = Step("s_setpc_b64 s[30:31]", {"s30", "s31"}, falls=False)
            helpers[name], text = random_function(rng, target, name, 6, {}, closing)
            lines += [f"function {name}", *text]
        name, closing = f"k{number}", Step("s_endpgm", falls=False)
        kernels[name], text = random_function(rng, target, name, 28, helpers, closing)
        lines += [f"kernel {name}", *text]
    return build("\n".join(lines), target), kernels


def step_at(steps, place):
    """A place is a position in the kernel, and perhaps one in the function that it calls."""
    return steps[place[0]] if len(place) == 1 else steps[place[0]].callee[place[1]]


def successors(steps, place, register):
    step, (*outer, position) = step_at(steps, place), place
    if step.callee:
        return [(position, 0)]
    if step.text.startswith("s_setpc"):
        return [(outer[0] + 1,)]
    goals = [step.branch, position + 1 if step.falls else None]
    goals += [step.skip] * (register[0] != "s")
    return [(*outer, goal) for goal in goals if goal is not None]


def walk(steps, starts, register, stops):
    """Return every place that a path reaches, going no further where `stops` holds."""
    seen, work = set(), list(starts)
    while work:
        if (place := work.pop()) not in seen:
            seen.add(place)
            work += [] if stops(step_at(steps, place)) else successors(steps, place, register)
    return seen


def registers_of(steps):
    everything = [*steps, *(inner for step in steps for inner in step.callee or ())]
    return {name for step in everything for name in step.reads | step.kills | step.keeps}


def searched_liveness(steps):
    reached = walk(steps, [(0,)], "s", lambda step: False)
    live = {place[0]: set() for place in reached}
    for name in registers_of(steps):
        writes = [p for p in reached if name in step_at(steps, p).kills | step_at(steps, p).keeps]
        starts = [(0,)] * (name in GIVEN) + [s for p in writes for s in successors(steps, p, name)]
        for place in walk(steps, starts, name, lambda step: False):
            onward = walk(steps, [place], name, lambda step, name=name: name in step.kills)
            if len(place) == 1 and any(name in step_at(steps, p).reads for p in onward):
                live[place[0]].add(name)
    return live


@pytest.mark.parametrize("target", ["gfx942", "gfx1030", "gfx1250"])
def test_liveness_equals_a_search_of_all_paths(target):
    layout, kernels = random_kernels(target, 60, calls=True)
    for name, steps in kernels.items():
        kernel = function(layout, name)
        found = {
            index - kernel.start: set(map(register_name, members(live & (SGPRS | VGPRS | AGPRS))))
            for index, live in live_registers(layout, kernel).items()
        }
        expected = searched_liveness(steps)
        assert found == expected, name
        counts = pressure(layout, kernel)
        for file, column in zip("sva", (counts.sgprs, counts.vgprs, counts.agprs), strict=True):
            assert column.tolist() == [sum(r[0] == file for r in expected[n]) for n in found]


def searched_dataflow(steps):
    edges = set()
    reached = {place[0] for place in walk(steps, [(0,)], "s", lambda step: False)}
    for name in registers_of(steps):

        def writes(step, name=name):
            return name in step.kills | step.keeps

        sources = {n: successors(steps, (n,), name) for n in reached if writes(steps[n])}
        sources |= {f"entry:{name}": [(0,)]} if name in GIVEN else {}
        for source, starts in sources.items():
            for (use,) in walk(steps, starts, name, writes):
                if name in steps[use].reads | steps[use].keeps:
                    edges.add((source, use, name))
    return edges


@pytest.mark.parametrize(("target", "batch"), [("gfx942", 8192), ("gfx1250", 8)])
def test_dataflow_equals_a_search_of_all_paths(target, batch, monkeypatch):
    monkeypatch.setattr(reaching, "_BATCH_BITS", batch)
    layout, kernels = random_kernels(target, 60, calls=False)
    for name, steps in kernels.items():
        kernel = function(layout, name)
        addresses = layout.code.address[kernel.start : kernel.stop].tolist()
        positions = {address: position for position, address in enumerate(addresses)}
        # Single lanes are followed apart, which the next test shows.
        by_lane = {r for step in steps if "writelane" in step.text for r in step.keeps}
        compared = registers_of(steps) - by_lane
        found = {
            (positions.get(source, source), positions[use], register)
            for source, use, registers in dataflow_graph(layout, kernel).edges(data="registers")
            for register in map(register_name, registers)
            if register in compared
        }
        assert found == {edge for edge in searched_dataflow(steps) if edge[2] in compared}, name


def test_very_many_writes_reach_a_read_through_joins(monkeypatch):
    step = "s_cbranch_scc0 1\nv_mov_b32 v1, 1\nv_mov_b32 v2, v1\n"
    layout = build(f"kernel k\n{step * 200}s_endpgm")
    joined = dataflow_graph(layout, layout.functions[0])
    monkeypatch.setattr(reaching, "MAX_DIRECT_DEFINITIONS", 1000)
    direct = dataflow_graph(layout, layout.functions[0])
    assert joined.number_of_edges() < direct.number_of_edges() / 10
    for node in list(direct)[2:600:33]:
        assert set(backward_slice(joined, node)) & set(direct) == set(backward_slice(direct, node))


SLICED = """
exported f
a: s_mov_b32 s4, 1
b: v_writelane_b32 v9, s4, 0
c: v_writelane_b32 v9, s5, 1
d: v_readlane_b32 s6, v9, 0
e: v_add_u32 v0, s6, v1
g: v_mov_b32 v2, v9
  ret
"""


@pytest.fixture(scope="module")
def sliced():
    layout = build(SLICED)
    return dataflow_graph(layout, layout.functions[0]), labels(layout)


@pytest.mark.parametrize(
    ("take", "address", "register", "expected"),
    [
        (backward_slice, "e", None, "a b d e entry:v1"),
        (backward_slice, "e", "v1", "e entry:v1"),
        (backward_slice, "e", "v0", "a b d e entry:v1"),
        (backward_slice, None, "v2", "a b c g entry:s5 entry:v9"),
        (forward_slice, "a", None, "a b d e g"),
        (forward_slice, None, "s5", "c g entry:s5"),
        (forward_slice, "e", "v0", "e"),
    ],
)
def test_slices_follow_single_lanes(sliced, take, address, register, expected):
    graph, at = sliced
    part = take(graph, at.get(address), register)
    assert set(part) == {at.get(name, name) for name in expected.split()}


def test_a_slice_of_nothing_is_refused(sliced):
    graph, at = sliced
    for address, register, message in [
        (None, None, "needs an address"),
        (at["a"] + 1, None, "no reachable instruction"),
        (at["a"], "v7", "has no value in v7"),
        (None, "v[3:1]", "not a register"),
    ]:
        with pytest.raises(SelectionError, match=message):
            backward_slice(graph, address, register)


def live_at(code, label, target="gfx942"):
    layout = build(code, target)
    index = layout.code.index_of(labels(layout)[label])
    live = live_registers(layout, layout.functions[0])[index]
    return format_registers(members(live & (SGPRS | VGPRS | AGPRS)))


def test_results_are_live_up_to_the_return():
    code = """
        exported f
          v_mov_b32 v7, 1
          v_add_u32 v0, v7, v7
          v_add_u32 v1, v0, v0
        here:
          ret
    """
    assert live_at(code, "here") == "s[30:31], v[0:1]"


def test_outside_code_keeps_only_what_the_convention_preserves():
    code = """
        kernel k
          v_mov_b32 v40, 1
          v_mov_b32 v50, 1
          s_swappc_b64 s[30:31], s[0:1]
        here:
          global_store_dword v40, v50, s[34:35]
          ds_write_b32 v0, v0
          s_endpgm
    """
    assert live_at(code, "here") == "v0, v40"


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("ds_write_b32 v0, v5", "v0, v5"),
        ("ds_read_u16_d16 v5, v0; ds_write_b32 v0, v5", "v0"),
        ("ds_read_u16_d16_hi v5, v0; ds_write_b32 v0, v5", "v0, v5"),
        ("ds_write_b32 v0, v5; ds_read_u16_d16 v5, v0", "v0, v5"),
        # v_mov_b16 v3.h, v5.h and v_mov_b16 v3.h, v5.l
        (".long 0x7f063985; v_mov_b32 v5, 0", "v0"),
        (".long 0x7f063905; v_mov_b32 v5, 0", "v0, v5"),
    ],
)
def test_a_write_to_one_half_keeps_the_other_alive_if_it_is_read(rest, expected):
    code = f"kernel k; v_mov_b32 v5, 1; here: ds_read_u16_d16_hi v5, v0; {rest}; s_endpgm"
    assert live_at(code.replace("; ", "\n"), "here", "gfx1250") == expected


def test_recursion_reaches_a_fixed_point():
    code = """
        kernel k
          v_mov_b32 v5, 1
          v_mov_b32 v6, 1
        here:
          call f
          ds_write_b32 v6, v6
          s_endpgm
        function f
          v_mov_b32 v6, 2
          s_cbranch_scc0 out
          call g
        out: s_endpgm
        function g
          ds_write_b32 v5, v6
          call f
          s_endpgm
    """
    assert live_at(code, "here") == "v5"


def test_an_indexed_read_keeps_the_registers_above_it_live():
    code = """
        kernel k
          v_mov_b32 v3, 0
          v_mov_b32 v4, 0
          v_mov_b32 v5, 0
          s_set_gpr_idx_on s0, gpr_idx(SRC0)
        here:
          v_mov_b32 v1, v4
          s_set_gpr_idx_off
          s_endpgm
    """
    assert live_at(code, "here") == "v[4:5]"


@pytest.mark.parametrize(
    ("setting", "live"),
    [
        ("s_set_gpr_idx_on s0, gpr_idx()\ns_set_gpr_idx_mode gpr_idx(SRC0)", "v[4:5]"),
        ("s_set_gpr_idx_on s0, gpr_idx(SRC1)\ns_set_gpr_idx_mode gpr_idx(SRC0)", "v[4:5]"),
        ("s_set_gpr_idx_on s0, gpr_idx(SRC1)\ns_mov_b32 m0, s1", "v[4:5]"),
        ("s_set_gpr_idx_on s0, gpr_idx(SRC1)\ns_set_gpr_idx_idx s1", "v4"),
        ("s_set_gpr_idx_on s0, gpr_idx(SRC0)\ns_set_gpr_idx_off\ns_mov_b32 m0, s1", "v4"),
    ],
)
def test_m0_says_which_operands_are_indexed(setting, live):
    code = f"""
        kernel main
          v_mov_b32 v4, 0
          v_mov_b32 v5, 0
          {setting}
        here:
          v_mov_b32 v1, v4
          s_endpgm
    """
    assert live_at(code, "here") == live


@pytest.mark.parametrize(
    "name", ["s7", "s[4:5]", "v[255:258]", "a3", "vcc", "exec_lo", "ttmp9", "m0"]
)
def test_register_names_round_trip(name):
    assert format_registers(parse_registers(name)) == name
