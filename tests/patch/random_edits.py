"""Random edits that change nothing, on random C programs whose answers the host gives."""

import warnings
from collections import Counter
from random import Random

import gfxflow
from gfxflow.isa.emitting.lds_pairs import split_pair
from tests.emulate.compiling import CompilerError, code_object
from tests.emulate.random_c.builds import LEVELS, Build, difference, on_emulator, on_host, source_of
from tests.emulate.random_c.programs import program
from tests.patch import loader

MACHINES = [("gfx803", 64), ("gfx942", 64), ("gfx1010", 32), ("gfx1100", 64), ("gfx1201", 32)]
MACHINES += [("gfx1250", 32), ("gfx90a", 64), ("gfx1030", 64), ("gfx1100", 32)]
ROUTES = (None, "near", "far", "island")
EXCUSES = ("no-register", "no-route")

# Each spoils its scratch registers, and whatever else it may.
HARMLESS = [
    "s_nop 0",
    "s_mov_b32 {s0}, 0x1234567",
    "s_cmp_eq_u32 0, 0",
    "s_cmp_eq_u32 0, 1",
    "s_mov_b64 {pair0}, -1\ns_add_u32 {pair0.lo}, {pair0.lo}, 7\ns_not_b32 {s1}, {pair0.hi}",
    "v_mov_b32 {v0}, 0x7654321",
    "v_mov_b32 {v0}, -1\nv_not_b32 {v1}, {v0}\nv_readfirstlane_b32 {s0}, {v1}",
    "v_mov_b32 {v0}, 3\nv_cmp_eq_u32_e64 {mask0}, 3, {v0}\nv_cndmask_b32_e64 {v1}, 5, 6, {mask0}",
    "s_mov_b32 {s0}, 3\nagain: s_sub_u32 {s0}, {s0}, 1\ns_cbranch_scc0 again",
    "s_getpc_b64 {pair0}\ns_mov_b64 {pair0}, 0",
    "s_mov_b32 {s0}, 0\ns_cmp_lg_u32 {s0}, 0\ns_cbranch_scc0 over\ns_endpgm\nover:",
]
IN_KERNELS = ["s_or_saveexec_b{lanes} {mask0}, -1\nv_mov_b32 {v0}, 0x5a5a5a5a"]


def build_of(seed):
    return Build(*MACHINES[seed % len(MACHINES)], LEVELS[seed // len(MACHINES) % 3], False)


def add_edits(obj, edit, random, count, lanes):
    code, layout = obj._program.instructions, obj._layout
    listed = [at for f in layout.functions for at in range(f.start, f.stop)]
    pointing = code.with_op("s_getpc_b64")
    special = [*code.flow_changes.tolist(), *(at + n for at in pointing for n in range(3))]
    special = sorted(set(special).intersection(listed))
    # The proof follows a lane's call target only while exec is left alone.
    has_plain_calls = "active-lanes" not in obj.proof().assumptions
    chosen = {*random.choices(listed, k=count), *random.choices(special, k=count // 3)}
    chosen |= {at + 1 for at in chosen if random.random() < 0.2}.intersection(listed)
    for at in sorted(chosen):
        instruction, address = code.at(at), code.address.item(at)
        is_kernel = layout.function_at(address).kind == "kernel" and has_plain_calls
        texts = [text.replace("{lanes}", str(lanes)) for text in HARMLESS + IN_KERNELS * is_kernel]
        goes_on = instruction.control not in (1, 5, 7)
        for position in random.sample(("before", "after", "replace"), random.choice((1, 1, 2, 3))):
            if position == "before" or (position == "after" and goes_on):
                getattr(edit, position)(address, random.choice(texts))
            elif position == "replace" and (same := _same_again(obj, at)):
                edit.replace(address, random.choice([same, f"s_nop 0\n{same}"]))


def _same_again(obj, at):
    instruction, layout = obj._program.instructions.at(at), obj._layout
    if instruction.op.startswith(("ds_read2", "ds_write2")):
        banks = 0 if layout.banks is None else int(layout.banks[at])
        return split_pair(instruction, banks, layout.code.traits)
    if instruction.control in (1, 2):
        return "{mnemonic} {target}"
    is_odd = instruction.op.startswith(("s_set_", "s_setreg", "s_clause", "s_delay", "s_sendmsg"))
    has_banks = layout.banks is not None and layout.banks[at]
    return None if is_odd or has_banks or instruction.control == 3 else instruction.text


def check(seeds, edits=30):
    """Return how many sites took each route, and what went wrong."""
    tally, faults = Counter(), []
    programs = [program(seed) for seed in seeds]
    expected = on_host(programs)
    for each in programs:
        build = build_of(each.seed)
        try:
            obj = code_object(source_of([each]), build.target, build.wave_size, build.flags)
        except CompilerError:
            tally["that clang cannot compile"] += 1
            continue
        found, run = on_emulator(each, obj, "early")
        if difference(each, expected[each.seed], found):
            tally["that clang miscompiles"] += 1
            continue
        if obj.proof().verdict == "unresolved":
            tally["that are unresolved"] += 1
            continue
        tally["programs"] += 1
        for number, route in enumerate(ROUTES):
            edit, random = obj.edit(), Random(f"{each.seed} {route}")
            add_edits(obj, edit, random, edits, build.wave_size)
            where = f"seed {each.seed}, {build}, route {route}"
            try:
                with warnings.catch_warnings(action="ignore"):
                    patched = edit.apply(route)
                loader.load(patched.data)
                tally.update(f"sites {taken}" for taken in patched.patches.route)
                tally.update(f"sites via {via}" for via in patched.patches.via.dropna())
                loads = ("early", "late")[(each.seed + number) % 2]
                found, _ = on_emulator(each, patched, loads, max_steps=30 * run.steps)
                if wrong := difference(each, expected[each.seed], found):
                    faults.append(f"{where}: {wrong}")
                tally["patched objects run"] += 1
            except (gfxflow.PatchError, gfxflow.RunError) as error:
                if (reason := getattr(error, "reason", None)) in EXCUSES:
                    tally[f"refused for {reason}, route {route}"] += 1
                else:
                    faults.append(f"{where}: {error}")
    return tally, faults
