"""Retargets a kernel around each opcode, and runs the old and the new on hostile registers."""

import random
import re
import traceback
from collections import defaultdict
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

import gfxflow
from gfxflow.api.lifting import gpu_named, retarget_what_can_be
from gfxflow.emulate.arithmetic.rounding import dtype_named
from gfxflow.emulate.execution.evaluation import Refused
from gfxflow.emulate.execution.steps import Step
from gfxflow.isa.decoder import decode
from gfxflow.isa.instruction import AccessKind
from gfxflow.isa.tables.loading import load_tables
from gfxflow.machine.registers import (
    AGPR0,
    EXEC_LO,
    FLAT_SCRATCH_LO,
    M0,
    MODE,
    SCC,
    VCC_HI,
    VCC_LO,
    VGPR0,
    range_name,
    register_name,
)
from gfxflow.semantics.floats import FloatFormat
from gfxflow.semantics.rules.lane import rules_for as lane_rules
from gfxflow.semantics.rules.wave import rules_for as wave_rules
from tests.binary.builders import kernel_text, note

ROUTES = {
    ("gfx90a", 64): ("gfx90a", "gfx942"),
    ("gfx942", 64): ("gfx942", "gfx950", "gfx1100"),
    ("gfx1100", 32): ("gfx1100", "gfx1201"),
    ("gfx1201", 32): ("gfx1201", "gfx1100"),
    ("gfx1250", 32): ("gfx1250", "gfx1100"),
}
WRONG = "WRONG"
_BATCH, _WAVES = 200, 12
# Each lane has a record of words: memory for the instruction, then inputs, then outputs.
_RECORD, _INPUTS, _OUTPUTS = 256, 16, 160
_FREE = {*range(96), VCC_LO, VCC_HI, M0, EXEC_LO, EXEC_LO + 1, SCC}  # the kernel has the others
_FREE |= {*range(VGPR0, VGPR0 + 240), *range(AGPR0, AGPR0 + 240)}
_GIVEN = {MODE, FLAT_SCRATCH_LO, FLAT_SCRATCH_LO + 1}
_NOT_ALONE = re.compile(r"^image|barrier|_pc_|pc_b64|[gs]etreg|memtime|realtime|gpr_idx|_mode")
_CUTS_A_FLOAT = re.compile("dst_sel:B|SEXT|(?<!f16)_f32_.*dst_sel:W")  # which shows a payload
_GIVES_INTEGER = re.compile(r"cmpx?_|frexp_exp|cvt_\w*?[iu]\d+_b?f\d+")


class Case(NamedTuple):
    instruction: object
    encoding: bytes
    formats: set
    mode: str

    @property
    def opcode(self):
        return (self.instruction.parts or [self.instruction])[0].op


class Verdict(NamedTuple):
    target: str
    case: Case
    fate: str
    remark: str | None
    """There is one for a fault, and for a failure of the compiler."""


def cases(source, lanes, seed, rounds=1, only="", share=1.0):
    """Yield random encodings of each opcode, and for floats others with denormals flushed."""
    tables, forms = load_tables(source), defaultdict(list)
    for form in np.flatnonzero(tables.canonical & (tables.waves & lanes > 0) & (tables.words > 0)):
        name = tables.form(int(form))._mnemonics[0]
        if re.match(only, name) and not _NOT_ALONE.search(name):
            forms[re.sub(r"(_e32|_e64|_dpp|_sdwa)+$", "", name)].append((form, name))
    for opcode, own in forms.items():
        if (rng := random.Random(f"{source} {opcode} {seed}")).random() >= share:
            continue
        for _ in range(rounds):
            for mode in "kept", rng.choice(["flushed", "flushed, no IEEE"]):
                found = (
                    _drawn(source, lanes, *each, rng) for each in rng.sample(own, len(own))[:3]
                )
                if case := next(filter(None, found), None):
                    yield case._replace(mode=mode)
                if not (case and case.formats):
                    break


def _drawn(source, lanes, form, name, rng):
    tables = load_tables(source)
    match, mask = (
        int.from_bytes(w[:, form].tobytes(), "little") for w in (tables.match, tables.mask)
    )
    mask |= 0xFCFC * bool(
        re.match(r"ds_\w+(2|2st64|addr|stride64|addtid)(_rtn)?_b", name)
    )  # offsets
    for count in 12, 48, 96:
        bits = (rng.getrandbits(160) & rng.choice([-1, rng.getrandbits(160)]) for _ in range(count))
        blobs = [(match | each & ~mask).to_bytes(20, "little") for each in bits]
        code = decode(source, [(32 * n, b) for n, b in enumerate(blobs)]).with_wave_sizes(lanes)
        for n, blob in enumerate(blobs):
            instruction = code.at(code.index_of(32 * n))
            if instruction.mnemonic != name:
                continue
            if not (instruction.parts or lane_rules(instruction.op) or wave_rules(instruction.op)):
                return None
            with suppress(Refused):
                step = _fits(instruction) and Step(instruction, tables.traits, lanes, 0, 0)
                if step and not (step.is_plain and step._assignments):
                    return None
                if step and not (step.formats and _CUTS_A_FLOAT.search(instruction.text)):
                    return Case(instruction, blob[: instruction.size], step.formats, "")
    return None


def _fits(instruction):
    """Whether the kernel can set up all that it reads."""
    operands, text = instruction.operands, instruction.text
    if re.search(r"/\*|flat_scratch|src_(?!scc|vccz|execz)|scale_offset", text):
        return False
    if not _FREE.issuperset(_registers(instruction.reads + instruction.writes)):
        return False
    if not _has_address(instruction):
        return True
    read = [o for role, o in operands.items() if role != "dst" and o.register is not None]
    used = [o.register + n for o in read for n in range(o.count)]
    if len(set(used)) < len(used) or any(96 <= r < VGPR0 for r in used) or instruction.offset % 4:
        return False
    if "buffer" in text and (
        instruction.offset < 0 or ("atomic" in text and "vaddr" not in operands)
    ):
        return False
    is_fixed = text.startswith("scratch") and not {"vaddr", "saddr"} & operands.keys()
    return not (is_fixed or ("soffset" in operands and operands["soffset"].value))


def _has_address(instruction):
    named = {"vaddr", "saddr", "base", "resource"} & instruction.operands.keys()
    return (named or instruction.op.startswith("scratch")) and not re.search(
        "permute|swizzle", instruction.op
    )


def _registers(accesses):
    found = (
        range(a.register, a.register + a.count + 3 * (a.kind is AccessKind.INDEXED))
        for a in accesses
    )
    return list(
        dict.fromkeys(register for each in found for register in each if register not in _GIVEN)
    )


def _columns(instruction, lanes):
    """Return the registers that are loaded, and those that are stored."""
    masks = [*range(EXEC_LO, EXEC_LO + lanes // 32)]
    stored = sorted(_registers(instruction.writes), key=lambda r: r < VGPR0)
    return list(dict.fromkeys([*_registers(instruction.reads), *stored, *masks])), stored


def _kernel(name, case, source, lanes):
    """It has no waits, since the emulator's loads arrive at once."""
    instruction, traits = case.instruction, load_tables(source).traits
    op, operands, (loaded, stored) = (
        instruction.op,
        instruction.operands,
        _columns(instruction, lanes),
    )
    has_stack, has_lds = (
        op.startswith("scratch"),
        bool(re.search(r"^ds_|[ _]lds", instruction.text)),
    )
    sets_stack = has_stack and not traits.architected_scratch
    group = "ttmp9" if traits.workgroup_ids_in_ttmps else f"s{2 + 2 * sets_stack}"
    lines = ["s_add_u32 flat_scratch_lo, s2, s5", "s_addc_u32 flat_scratch_hi, s3, 0"] * sets_stack
    lines += [
        "s_load_dwordx2 s[96:97], s[0:1], 0",
        f"s_mul_i32 s98, {group}, {4 * _RECORD * lanes}",
    ]
    lines += [
        "s_add_u32 s96, s96, s98",
        "s_addc_u32 s97, s97, 0",
        f"v_mul_u32_u24 v250, {4 * _RECORD}, v0",
    ]
    lines += ["v_lshlrev_b32 v251, 6, v0", "s_mov_b32 s98, 0"] * (has_lds or has_stack)
    four, record, after = "v[244:247]", "s[96:97] offset:", []
    for at in range(0, 64 * (has_lds or has_stack), 16):
        lines.append(f"global_load_dwordx4 {four}, v250, {record}{at}")
        lines += [f"scratch_store_dwordx4 off, {four}, s98 offset:{at}"] * has_stack
        lines += [f"ds_write_b128 v251, {four} offset:{at}"] * has_lds
        read = f"ds_read_b128 {four}, v251" if has_lds else f"scratch_load_dwordx4 {four}, off, s98"
        after += [f"{read} offset:{at}", f"global_store_dwordx4 v250, {four}, {record}{at}"]
    last = []
    for at, register in enumerate(loaded, _INPUTS):
        own, load = register_name(register), f"s_load_dword s99, s[96:97], {4 * at}"
        if register >= VGPR0:
            lines.append(f"global_load_dword {own}, v250, {record}{4 * at}")
        else:
            move = "s_bitcmp1_b32 s99, 0" if register == SCC else f"s_mov_b32 {own}, s99"
            (lines if register < 96 else last).extend([load, move])
    base = next(
        (operands[role] for role in ("saddr", "base", "resource") if role in operands), None
    )
    if _has_address(instruction) and not op.startswith(("ds_", "scratch")):
        lines += [
            f"s_add_u32 s100, s96, {-instruction.offset}",
            f"s_addc_u32 s101, s97, {-(instruction.offset > 0)}",
        ]
        if base:
            lines += [
                f"s_mov_b32 s{base.register}, s100",
                f"s_or_b32 s{base.register + 1}, s{base.register + 1}, s101",
            ]
        elif (low := operands["vaddr"].register - VGPR0) >= 0:
            lines += [
                f"v_mad_u64_u32 v[244:245], {range_name(98, lanes // 32)}, v{low}, 1, s[100:101]"
            ]
            lines += [f"v_mov_b32 v{low}, v244", f"v_mov_b32 v{low + 1}, v245"]
    lines += [*last, f".byte {','.join(map(str, case.encoding))}"]
    kept = {EXEC_LO: "s100", EXEC_LO + 1: "s101", SCC: "s99"}
    lines += ["s_cselect_b32 s99, 1, 0"] * (SCC in stored)
    lines += (
        ["s_mov_b64 s[100:101], exec", "s_mov_b64 exec, -1"]
        if lanes == 64
        else ["s_mov_b32 s100, exec_lo", "s_mov_b32 exec_lo, -1"]
    )
    for at, register in enumerate(stored, _OUTPUTS):
        own = kept.get(register) or register_name(register)
        lines += [f"v_mov_b32 v244, {own}"] * (register < VGPR0)
        lines.append(
            f"global_store_dword v250, {'v244' if register < VGPR0 else own}, {record}{4 * at}"
        )
    fields = {
        "user_sgpr_kernarg_segment_ptr": 1,
        "kernarg_size": 8,
        "group_segment_fixed_size": 64 * lanes * has_lds,
    }
    fields |= dict.fromkeys(
        ("float_denorm_mode_32", "float_denorm_mode_16_64"), 3 * (case.mode == "kept")
    )
    fields |= {"ieee_mode": int("IEEE" not in case.mode)} if traits.ieee_mode else {}
    fields |= {"accum_offset": 256} if traits.agprs else {}
    if has_stack:
        enables = ["system_sgpr_private_segment_wavefront_offset", "user_sgpr_flat_scratch_init"]
        fields |= dict.fromkeys(enables if sets_stack else ["enable_private_segment"], 1)
        fields["private_segment_fixed_size"] = 64
    directives = "\n".join(f".amdhsa_{key} {value}" for key, value in fields.items())
    body = "\n".join([*lines, *after, "s_endpgm"])
    return kernel_text(name, body, directives, 512 if traits.agprs else 256, 102, source)


def _object(batch, source, lanes):
    shared = {".args": [{".offset": 0, ".size": 8, ".value_kind": "global_buffer"}]}
    shared |= {".max_flat_workgroup_size": lanes, ".wavefront_size": lanes}
    described = [{".name": f"k{n}", ".symbol": f"k{n}.kd", **shared} for n in range(len(batch))]
    text = "".join(_kernel(f"k{n}", case, source, lanes) for n, case in enumerate(batch))
    metadata = note({"amdhsa.version": [1, 2], "amdhsa.kernels": described})
    obj = gfxflow.assemble(text + metadata, source)
    assert obj._image.kernels[0].wave_size == lanes  # the assembler takes any that fits the text
    return obj


@cache
def _pool(kind):
    """Return doublewords that are full of a type's values. The first quarter is tame."""
    rng, width = np.random.default_rng(0), int(re.search(r"\d+", kind)[0])
    type, count, top = np.dtype(f"u{width // 8}"), 4096 * 64 // width // 4, 1 << width - 1
    if "f" in kind:
        format = dtype_named(FloatFormat[kind.upper()].dtype)
        tame = (rng.integers(-40, 40, count) / rng.choice([1, 2, 8, 7], count)).astype(format)
        large = [127, 255, 256, 448, 32767, 65504, 65520, 2**24, 2**31, 2**32, 2**-14, 2**-24]
        with np.errstate(all="ignore"):
            marks = np.array([0, 0, np.inf, np.inf, np.nan, 0.5, 1, 1, 2, *large]).astype(format)
        marks = marks.view(type).tolist()
        marks += [marks[8] - marks[7]] * 2  # the smallest normal number
    else:
        tame = rng.integers(-17, 66, count).astype(type)
        marks = [
            0,
            0,
            top,
            top,
            *(1 << n for n in range(7, width, 8)),
            *(1 << n for n in range(0, width, 8)),
        ]
    near = rng.choice(np.array(marks, type), 2 * count) + rng.choice(
        [0, 0, 1, -1], 2 * count
    ).astype(type)
    near ^= rng.choice(np.array([0, top], type), 2 * count)
    rest = rng.permutation(np.concatenate([near, rng.integers(0, 2 * top, count, type)]))
    return np.concatenate([tame.view(type), rest]).view(np.uint64)


def _inputs(case, source, lanes):
    instruction, rng = case.instruction, np.random.default_rng(list(case.encoding))
    kinds = re.findall(r"(?<=_)(b?f16|f32|f64|[iub](?:8|16|32|64))", instruction.text) or ["u32"]
    pools = np.stack(
        [_pool(kind) for kind in [*kinds * 3, "u32", *["f16"] * ("mix" in instruction.op)]]
    )
    reach = np.where(np.arange(_WAVES) % 6 == 5, 1024, 4096)[:, None, None]

    def drawn(count):
        shape = _WAVES, lanes, (count + 1) // 2
        cells = pools[rng.integers(0, len(pools), (_WAVES, 1, 1)), rng.integers(0, reach, shape)]
        return np.where(rng.random(shape) < 0.2, common, cells).view(np.uint32)[..., :count]

    common = np.uint64(0)
    common = drawn(2).view(np.uint64)  # so that operands are often equal
    common[::4] = (common[::4] & 0xFFFFFFFF) * 0x100000001
    data, values = np.zeros((_WAVES, lanes, _RECORD), np.uint32), {}
    data[..., :_INPUTS] = drawn(_INPUTS)
    for access in instruction.writes + instruction.reads:
        own = _registers([access])
        values |= zip(own, np.moveaxis(drawn(len(own)), 2, 0), strict=True)
    for register in EXEC_LO, EXEC_LO + 1:
        values[register] = rng.integers(0, 1 << 32, (_WAVES, 1))
        values[register][:4, 0] = 0, -1, -1, 0x10 * (register & 1)
    if re.search("rel|addtid|[ _]lds", instruction.text):
        values[M0] = rng.integers(0, 4, (_WAVES, 1)) * (1 if "rel" in instruction.op else 4)
    if _has_address(instruction):
        values |= _addresses(instruction, source, lanes, rng)
    for at, register in enumerate(_columns(instruction, lanes)[0], _INPUTS):
        data[..., at] = np.asarray(values[register]).astype(np.uint32)
    return data


def _addresses(instruction, source, lanes, rng):
    """Give each lane a place of its own, since nothing says in which order lanes meet."""
    op, operands, offset = instruction.op, instruction.operands, instruction.offset
    places, stride = rng.permutation(lanes), 4 * _RECORD * ("idxen" in instruction.modifiers)
    size = np.where(
        np.arange(_WAVES) % 3 == 2, 20 if stride else offset + 80 * _RECORD + 8, 1 << 30
    )[:, None]
    words = {
        "soffset": [16],
        "saddr": [0, 0],
        "base": [0, 0, size, 0],
        "vaddr": [4 * _RECORD * places, 0],
    }
    words["resource"] = [
        0,
        stride << 16,
        size,
        0x20000 if lanes == 64 else (0x11016FAC if stride else 0x31016FAC),
    ]
    if source == "gfx1250":
        words["resource"] = words["base"] = [0, 0, size >> 7, stride << 12]
    if stride:
        words["vaddr"] = [places, 8]
    elif op.startswith("ds_"):
        words["vaddr"] = [places * (int(op[-2:]) // 8 if "st64" in op else 32) - offset]
    elif op.startswith("scratch"):
        words["vaddr"] = [places % 3 * 16 - offset * ("saddr" not in operands)]
        words["saddr"] = [-offset]
    return {
        operands[role].register + n: word
        for role, own in words.items()
        if role in operands and operands[role].register is not None
        for n, word in enumerate(own[: operands[role].count])
    }


def _run(obj, name, given):
    obj.function(name).run(_WAVES, given.shape[1], (data := given.copy(),))
    return data


def _difference(case, given, old, new):
    """Describe the first word that differs by more than one NaN does from another."""
    instruction, differs = case.instruction, old != new
    loaded, stored = _columns(instruction, old.shape[1])
    is_float = np.ones(_RECORD, bool)
    is_float[_OUTPUTS : _OUTPUTS + len(stored)] = [
        r >= VGPR0 or instruction.op.startswith(("s_", "v_s_")) for r in stored
    ]
    for format in (
        case.formats if differs.any() and not _GIVES_INTEGER.search(instruction.op) else ()
    ):
        if format.width >= 8:
            with np.errstate(all="ignore"):
                both = np.isnan(old.view(dtype_named(format.dtype))) & np.isnan(
                    new.view(dtype_named(format.dtype))
                )
            alike = (old.view(np.uint8) == new.view(np.uint8)) | both.repeat(format.width // 8, 2)
            differs &= ~(alike.reshape(*old.shape, 4).all(3) & is_float)
    if not differs.any():
        return None
    wave, lane, at = place = tuple(np.argwhere(differs)[0])
    held = (given[wave, lane * (r >= VGPR0), n] for n, r in enumerate(loaded[:12], _INPUTS))
    inputs = " ".join(f"{register_name(r)}={n:#x}" for r, n in zip(loaded, held, strict=False))
    names = dict(enumerate(map(register_name, stored), _OUTPUTS))
    what = names.get(at, f"memory ({given[place]:#x} before)")
    return f"{what} in lane {lane} is {new[place]:#x} and was {old[place]:#x}, from {inputs}"


def _last_lines():
    return " | ".join(line.strip() for line in traceback.format_exc().splitlines()[-4:])


def _retargeted(obj, names, target):
    """Yield each kernel's name with its new object, its refusal, or the raiser's traceback."""
    try:
        chosen = [obj.function(name)._function for name in names]
        image, carried = retarget_what_can_be(obj, chosen, gpu_named(target), runs=False)
    except Exception:
        if len(names) == 1:
            yield names[0], _last_lines()
        for half in (names[::2], names[1::2]) if len(names) > 1 else ():
            yield from _retargeted(obj, half, target)
    else:
        new = image and gfxflow.CodeObject(image)
        yield from ((each.name, each.refusal or new) for each in carried)


def _judged(case, given, old, new, name):
    """Return a kernel's fate, and what there is to say of it."""
    if isinstance(new, Exception):
        return f"refused ({new.reason})", new.cause * (new.reason == "compiler")
    try:
        wrong = new if type(new) is str else _difference(case, given, old, _run(new, name, given))
    except Exception as error:
        wrong = str(error) if isinstance(error, gfxflow.RunError) else _last_lines()
    return WRONG if wrong else "agree", wrong


def check(source, lanes, targets, chosen):
    """Yield a verdict for each case and target."""
    chosen = iter(chosen)
    while batch := list(islice(chosen, _BATCH)):
        obj, runs = _object(batch, source, lanes), {}
        for n, case in enumerate(batch):
            given = _inputs(case, source, lanes)
            try:
                runs[f"k{n}"] = case, given, _run(obj, f"k{n}", given)
            except gfxflow.RunError:  # such as a copy to beyond the end of LDS
                yield from (Verdict(target, case, "not run", None) for target in targets)
            except Exception:
                yield from (Verdict(target, case, WRONG, _last_lines()) for target in targets)
        for target in targets:
            for name, new in _retargeted(obj, list(runs), target):
                yield Verdict(target, runs[name][0], *_judged(*runs[name], new, name))
