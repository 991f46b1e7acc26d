"""Code whose outcome turns on one rule of the hardware.

Each rule gets two functions, and leaves in a pair the address of one, of the other or of neither.
The program then calls that pair or stores it, so that a model without the rule is contradicted
whether it keeps a value too long or loses it too soon.
"""

from collections.abc import Callable
from typing import NamedTuple

from tests.proof.random_idioms import RETURN, pair

RULES = {}
CONSTANTS = [0, 1, 2, 5, -1, -4, 64, 0x7FFFFFFF, 0x80000000]


class Choice(NamedTuple):
    p: int  # the pair for the outcome
    q: int  # a spare pair
    v: int  # two spare VGPRs
    first: str
    second: str


class Rule(NamedTuple):
    write: Callable
    applies: Callable  # whether a writer's machine can run the code
    bites: Callable  # whether it is a machine that the rule is about


def rule(applies=lambda w: True, bites=lambda w: True):
    def register(function):
        RULES[function.__name__.replace("_", "-")] = Rule(function, applies, bites)
        return function

    return register


def since(generation):
    return lambda w: w.machine.generation >= generation


def on(name):
    return lambda w: w.machine.name == name


def on_gfx9(w):
    return w.machine.generation == 9


def with_banks(w):
    return w.machine.banked


def both(w, c):
    return w.address(c.p, c.first) + w.address(c.q, c.second)


def overwritten(w, c, before, after):
    """Park the first address, then the second over it, in a mode in which that may miss."""
    parked = [*both(w, c), *w.park(c.v, c.p)]
    return [*parked, *w.anywhere(before), *w.park(c.v, c.q), *after, *w.fetch(c.p, c.v)]


def set_mode(w, offset, size, value):
    register = f"hwreg(HW_REG_{'WAVE_' * (w.machine.generation >= 12)}MODE, {offset}, {size})"
    literal = [f"s_setreg_imm32_b32 {register}, {value:#x}"]
    return w.pick(literal, [f"s_mov_b32 s26, {value:#x}", f"s_setreg_b32 {register}, s26"])


@rule(with_banks)
def load_bank(w, c):
    load = w.pick(
        f"global_load_b32 v{c.v}, v[20:21], off",
        f"global_load_b32 v{c.v}, v20, s[50:51]",
        f"flat_load_b32 v{c.v}, v[20:21]",
        f"ds_load_b32 v{c.v}, v20",
        f"scratch_load_b32 v{c.v}, off, s32 offset:24",
        f"global_atomic_add_u32 v{c.v}, v[20:21], v22, off th:TH_ATOMIC_RETURN",
        f"v_fmamk_f32 v{c.v}, v20, 0x40490fdb, v21",
    )
    banks = w.pick(0x01, 0x04, 0x10, 0x15, 0x15, 0x40, 0x40, 0x55)
    loaded = w.under(-1, [f"s_set_vgpr_msb {banks:#x}", load, f"s_set_vgpr_msb {banks << 8:#x}"])
    return [*w.address(c.p, c.first), *w.park(c.v, c.p), *loaded, *w.fetch(c.p, c.v)]


@rule(with_banks, on("gfx1250"))
def mode_write_sets_banks(w, c):
    offset, size = w.pick((0, 4), (0, 4), (4, 4), (23, 1), (12, 2), (12, 8), (0, 20))
    banks, value = w.pick((0x40, 0), (0x40, 1), (0x40, 0x4000), (0, 0x1000), (0, 0x1001), (0, 1))
    before = [f"s_set_vgpr_msb {banks:#x}", *set_mode(w, offset, size, value)]
    return overwritten(w, c, before, ["s_set_vgpr_msb 0"])


@rule(with_banks, on("gfx1250"))
def dropped_bank_change(w, c):
    gap = w.pick([], [], [], ["s_nop 0"], [f"{w.label()}:"])
    before = [*set_mode(w, 0, 4, 0), *gap, "s_set_vgpr_msb 0x40"]
    return overwritten(w, c, before, ["s_set_vgpr_msb 0x4000"])


@rule(bites=with_banks)
def pc_width(w, c):
    high = f"s{c.p + 1}"
    added = [f"s_add_u32 {high}, {high}, {1 << bit - 32:#x}" for bit in (47, 48, 48, 56, 57)]
    cut = [f"s_sext_i32_i16 {high}, {high}", f"s_and_b32 {high}, {high}, 0xffff"]
    return [*w.address(c.p, c.first), w.pick(*added, *cut)]


@rule(since(10))
def exec_halves(w, c):
    widen = f"s_{w.pick('or', 'or', 'and', 'xor')}_saveexec_b32 s26, -1"
    if w.machine.lanes == 64:
        copy = w.under(w.pick(1, -1), [widen, f"v_mov_b32 v{c.v}, v10"])
        parked = [*w.park(c.v, c.p, 40), *w.park(10, c.q, 40)]
        return [*both(w, c), *parked, *copy, *w.fetch(c.p, c.v, 40)]
    narrowed = w.under("exec_lo", [w.pick(widen, "v_cmpx_lt_u32 v20, v23")])
    keep = [f"s_mov_b32 exec_hi, s{c.p}", f"s_mov_b32 s{c.p}, 0"]
    return [*w.address(c.p, c.first), *keep, *narrowed, f"s_mov_b32 s{c.p}, exec_hi"]


@rule()
def scalar_load_alignment(w, c):
    base, register, offset = w.pick(
        (3, 3, 2), (2, 3, 3), (3, 2, 3), (1, 7, 4), (1, 0, 0), (2, 6, 0)
    )
    return [
        *w.address(c.q, w.table(c.first, c.second, c.first)),
        *w.moved(c.q, base),
        f"s_mov_b32 s26, {register}",
        f"s_load_dwordx2 {pair(c.p)}, {pair(c.q)}, s26 offset:{offset}",
    ]


@rule(bites=on("gfx1010"))
def flat_offset(w, c):
    registers = f"{pair(c.v, 'v')}, v[10:11]"
    flat = f"flat_load_dwordx2 {registers} offset:8"
    load = w.pick(flat, flat, flat, f"global_load_dwordx2 {registers}, off offset:8")
    table = w.address(c.q, w.table(c.first, c.second))
    return [*table, *w.spread(10, c.q), load, *w.picked(c.p, c.v)]


@rule(on_gfx9)
def vskip(w, c):
    on = w.pick(["s_setvskip 1, 0"], ["s_setvskip s50, 3"], set_mode(w, 28, 1, 1))
    on = w.pick(on, on, set_mode(w, 24, 8, w.pick(0x10, 0x10, 0)))
    off = w.pick(["s_setvskip 0, 0"], set_mode(w, 28, 1, 0))
    between = w.pick([], ["s_set_gpr_idx_off"])
    return overwritten(w, c, [*on, *between, "s_nop 3"], [*off, "s_nop 3"])


@rule(on_gfx9)
def gpr_indexing(w, c):
    """A write of v0 that indexing may send to the register that holds the address."""
    m0 = 0x8000 | w.pick(*[c.v] * 5, 9)
    harmless = [f"v_mov_b32 v10, {m0:#x}", "s_set_gpr_idx_on 0, gpr_idx(SRC1)"]
    on = w.pick(
        *[[*harmless, "v_readfirstlane_b32 m0, v10"]] * 3,
        [*harmless, "v_readlane_b32 m0, v10, 0"],
        [*harmless, f"s_mov_b32 m0, {m0:#x}"],
        [f"s_set_gpr_idx_on {m0 & 0xFF}, gpr_idx({w.pick('DST', 'SRC0')})"],
        [f"s_mov_b32 m0, {m0:#x}", *set_mode(w, 27, 1, 1)],
    )
    copy = w.under(-1, [*on, "s_nop 4", "v_mov_b32 v0, v11", "s_set_gpr_idx_off"])
    return [*both(w, c), *w.park(c.v, c.p), *w.park(11, c.q), *copy, *w.fetch(c.p, c.v)]


@rule(lambda w: w.machine.generation >= 11 and not w.machine.banked)
def lds_quads(w, c):
    load = w.pick(f"lds_direct_load v{c.v}", f"lds_param_load v{c.v}, attr0.x")
    loaded = w.under(w.pick(1, 1, 8, 16), ["s_mov_b32 m0, 0x20000", load])
    return [*w.address(c.p, c.first), *w.park(c.v, c.p, 1), *loaded, *w.fetch(c.p, c.v, 1)]


@rule(since(12))
def block_transfer(w, c):
    mask = f"s_mov_b32 m0, {w.pick(0, 1, 1, 3, 4, 12)}"
    if w.random.random() < 0.3:
        stores = [
            w.spill("store", c.v, 16),
            mask,
            "scratch_store_block off, v[64:95], s32 offset:8",
        ]
        spilled = w.under(-1, [*stores, w.spill("load", c.v, 16)])
        return [*both(w, c), *w.park(c.v, c.p), *w.park(66, c.q), *spilled, *w.fetch(c.p, c.v)]
    load = w.pick(
        "global_load_block v[64:95], v[20:21], off", "scratch_load_block v[64:95], off, s32"
    )
    loaded = w.under(-1, [*w.spread(66, c.p), mask, load])
    return [*w.address(c.p, c.first), *loaded, *w.picked(c.p, 66)]


@rule()
def computed_lane(w, c):
    lane = w.pick(
        *[f"s_ff1_i32_{w.width} s26, {w.exec}"] * 3,
        f"s_mov_b32 s26, {w.pick(0, 1, 1 + w.machine.lanes)}",
        "s_and_b32 s26, s50, 1",
    )
    reads = [f"v_readlane_b32 s{c.p + half}, v{c.v + half}, s26" for half in (0, 1)]
    flipped = [f"s_not_{w.width} {w.exec}, {w.exec}", *w.pick([], w.spread(c.v, c.q))]
    return [*both(w, c), *w.under(2, [*w.spread(c.v, c.p), lane, *flipped, *reads])]


@rule(since(11), lambda w: w.machine.lanes == 64)
def dual_issue(w, c):
    # The second half of a swap must read the old value.
    other = w.pick("v13, v21", f"v11, v{c.v}" if c.v % 4 else "v11, v21")
    dual = w.under(-1, [f"v_dual_mov_b32 v{c.v}, v11 :: v_dual_mov_b32 {other}"])
    outcome = w.fetch(c.p, w.pick(c.v, c.v, 11))
    return [*both(w, c), *w.park(c.v, c.p), *w.park(11, c.q), *dual, *outcome]


@rule()
def trap_registers(w, c):
    kept = [f"s_mov_b64 ttmp[4:5], {pair(c.p)}", f"s_mov_b64 {pair(c.p)}, ttmp[4:5]"]
    way = w.pick("copy", "link", "scc" if w.machine.generation >= 11 else "copy")
    if way == "link":
        kept = [f"s_call_b64 ttmp[4:5], {w.helper(['s_setpc_b64 ttmp[4:5]'])}"]
    elif way == "scc":
        kept = ["s_cmp_eq_u32 0, 0", "s_and_b32 ttmp4, 0, 0"]
        return [*both(w, c), *kept, *arms(w), f"s_cmov_b64 {pair(c.p)}, {pair(c.q)}"]
    return w.address(c.p, c.first) + kept


@rule(since(11))
def indexed_sgpr(w, c):
    index = w.pick(0, 108 - c.q, 110 - c.q, 126 - c.q, 200)
    read = [f"s_mov_b32 m0, {index}", f"s_movrels_b64 {pair(c.p)}, {pair(c.q)}"]
    return [*w.address(0, c.first), *w.address(c.q, c.second), *read]


def through_buffer(w, c):
    """Store an address through s[0:3] and load it back, whole or from two lanes of one VGPR."""
    place = "off, s[0:3], s32 offset:16"
    if w.random.getrandbits(1):
        store, load = (f"buffer_{kind}_dword v{c.v}, {place}" for kind in ("store", "load"))
        return [*w.park(c.v, c.p), *w.under(-1, [store, load]), *w.fetch(c.p, c.v)]
    store = f"buffer_store_dwordx2 {pair(c.v, 'v')}, {place}"
    return [
        *w.spread(c.v, c.p),
        store,
        f"buffer_load_dwordx2 v[10:11], {place}",
        *w.address(c.p, c.second),
    ]


@rule(lambda w: w.machine.architected)
def buffer_is_no_stack(w, c):
    return w.address(c.p, c.first) + through_buffer(w, c)


@rule(lambda w: not w.machine.architected)
def kernel_without_resource(w, c):
    w.asks_for_resource = False
    return w.address(c.p, c.first) + through_buffer(w, c)


@rule(lambda w: w.buffer_stack)
def replaced_resource(w, c):
    save = [f"s_mov_b64 {pair(72 + n)}, {pair(n)}" for n in (0, 2)]
    restore = [f"s_mov_b64 {pair(n)}, {pair(72 + n)}" for n in (0, 2)]
    replace = ["s_mov_b64 s[0:1], s[50:51]", "s_mov_b32 s2, -1", "s_mov_b32 s3, 0x20000"]
    replace = w.anywhere(w.pick(replace, replace[2:]))
    return [*w.address(c.p, c.first), *save, *replace, *through_buffer(w, c), *restore]


@rule(lambda w: not w.machine.architected)
def moved_stack(w, c):
    def move(op):
        if w.buffer_stack:
            return w.moved(0, 0x100000, op)
        if on_gfx9(w):
            return [f"s_{op}_u32 flat_scratch_lo, flat_scratch_lo, 0x100000"]
        register = "hwreg(HW_REG_FLAT_SCR_LO)"
        changed = f"s_{op}_u32 s26, s26, 0x100000"
        return [f"s_getreg_b32 s26, {register}", changed, f"s_setreg_b32 {register}, s26"]

    load, away = w.spill("load", c.v, 16), w.anywhere(move("add"))
    back = w.pick([load, *move("sub")], [w.spill("store", 10, 16), *move("sub"), load])
    spilled = w.under(-1, [w.spill("store", c.v, 16), *away, *back])
    return [*both(w, c), *w.park(c.v, c.p), *w.park(10, c.q), *spilled, *w.fetch(c.p, c.v)]


@rule()
def exported_pointer(w, c):
    table = w.table(c.first, c.second)
    w.exported_tables.add(table)
    return [*w.address(c.q, table), f"s_load_dwordx2 {pair(c.p)}, {pair(c.q)}, {w.pick(0, 8)}"]


def constant(w):
    return f"s_mov_b32 s60, {w.pick(*CONSTANTS)}"


def condition(w):
    """Set SCC from s60 and a constant."""
    other, relation = w.pick(*CONSTANTS), w.pick("eq", "lg", "lt", "le", "gt", "ge")
    compare = f"s_cmp_{relation}_{w.pick('i32', 'u32')} s60, {other}"
    op = w.pick("add_i32", "sub_i32", "add_u32", "sub_u32", "and_b32", "xor_b32")
    bit = f"s_bitcmp{w.pick(0, 1)}_b32 s60, {w.pick(0, 2, 31, 32)}"
    rare = [f"s_{op} s61, s60, {other}"], ["s_abs_i32 s61, s60"], [bit]
    return w.pick([compare], [compare], ["s_abs_i32 s60, s60", compare], w.pick(*rare))


def arms(w):
    """Branch on SCC, with a site on each side."""
    other, end, leaf = w.label(), w.label(), w.helper()
    branch = f"s_cbranch_scc{w.pick(0, 1)} {other}"
    return [branch, w.call(leaf), f"s_branch {end}", f"{other}:", w.call(leaf), f"{end}:"]


@rule()
def constant_branch(w, c):
    change = w.pick(
        list,
        lambda: w.perhaps([constant(w)]),
        lambda: [w.compare(), f"s_cselect_b32 s60, s60, {w.pick(*CONSTANTS)}"],
        lambda: [w.call(w.helper(w.pick([], [constant(w)], w.perhaps([constant(w)]))))],
        lambda: [*w.address(c.q, "outside"), f"s_swappc_b64 s[30:31], {pair(c.q)}"],
    )()
    late = w.anywhere(w.pick([], [], [], [w.compare()], [constant(w)]))
    return [constant(w), *change, *condition(w), *late, *arms(w), *w.address(c.p, c.first)]


@rule()
def constant_in_loop(w, c):
    top, step = w.label(), f"s_add_i32 s60, s60, {w.pick(1, -1, 4)}"
    again = [step, "s_add_u32 s62, s62, 1", "s_cmp_lt_u32 s62, 3", f"s_cbranch_scc1 {top}"]
    loop = ["s_mov_b32 s62, 0", f"{top}:", *condition(w), *arms(w), *again]
    return [constant(w), *loop, *w.address(c.p, c.first)]


@rule()
def constant_from_caller(w, c):
    other = w.label()
    body = [*condition(w), f"s_cbranch_scc1 {other}", *w.address(c.p, c.first), RETURN]
    body += [f"{other}:", *w.address(c.p, c.second)]
    callee = w.helper(body, w.pick("function", "function", "function", "exported"))
    return [line for _ in range(w.pick(1, 2, 3)) for line in (constant(w), w.call(callee))]


@rule()
def signed_long_jump(w, c):
    """Tensile's, whose offset may also differ by path, in a loop or by caller."""
    behind, start, here, forward, ahead = (w.label() for _ in range(5))
    near, far = w.random.sample([behind, ahead], 2)
    first, second = (f"s_add_i32 s60, {label}-{here}-4, 4" for label in (near, far))
    leave = f"s_setpc_b64 {pair(c.q)}"
    jump = [f"s_getpc_b64 {pair(c.q)}", f"{here}:", "s_cmp_ge_i32 s60, 0"]
    jump += [f"s_cbranch_scc1 {forward}", "s_abs_i32 s60, s60", *w.moved(c.q, "s60", "sub"), leave]
    jump += [f"{forward}:", *w.moved(c.q, "s60"), leave]
    way = w.pick("fixed", "path", "loop", "caller")
    if way == "caller":
        body = [f"s_branch {start}", f"{behind}:", RETURN, f"{start}:", *jump, f"{ahead}:"]
        call = w.call(w.helper(body))
        return [first, call, *w.pick([], [second, call]), *w.address(c.p, c.first)]
    landing = [f"s_branch {ahead}"]
    if way == "loop":
        landing = [f"s_add_i32 s60, {ahead}-{here}-4, 4"]
    chosen = [first, *(w.perhaps([second]) if way == "path" else []), f"s_branch {start}"]
    code = [*chosen, f"{behind}:", *landing, f"{start}:", *jump, f"{ahead}:"]
    return code + w.address(c.p, c.first)
