"""Random encodings of every form, whose operands are registers or plain constants."""

import re

import numpy as np

from gfxflow.isa.decoder import decode
from gfxflow.isa.tables.loading import load_tables
from tests.emulate.pseudocode.wave import VCC, VGPR0

_CANDIDATES = 48
_ADDRESS_ROLES = ("vaddr", "saddr", "base", "resource", "soffset")


def encodings(target, lanes, rng):
    """Yield, for each form without DPP or SDWA, its opcodes and a supply of random instructions."""
    tables = load_tables(target)
    forms = np.flatnonzero(tables.canonical & (tables.waves & lanes > 0) & (tables.words > 0))
    for form in forms.tolist():
        match, mask = (
            int.from_bytes(w[:, form].tobytes(), "little") for w in (tables.match, tables.mask)
        )
        names = tables.form(form)._mnemonics
        if not re.search("_dpp|_sdwa|^image", names[0]):
            opcodes = [re.sub(r"_e(32|64)$", "", name) for name in names]
            yield opcodes, _instances(target, lanes, rng, match, mask, names[0])


def _instances(target, lanes, rng, match, mask, mnemonic):
    for _ in range(6):
        blobs = []
        for _ in range(_CANDIDATES):
            bits = rng.getrandbits(160) & rng.choice([-1, rng.getrandbits(160)])
            blobs.append((match | bits & ~mask).to_bytes(20, "little"))
        code = decode(target, [(32 * n, blob) for n, blob in enumerate(blobs)]).with_wave_sizes(
            lanes
        )
        for n in range(_CANDIDATES):
            instruction = code.at(code.index_of(32 * n))
            parts = instruction.parts or [instruction]
            if instruction.mnemonic == mnemonic and all(map(_is_plain, parts)):
                yield instruction


def span_of(operand):
    return set(range(operand.register, operand.register + operand.count))


def _is_plain(instruction):
    """Whether the text and the binding of operands say all that it does."""
    operands, modifiers, name = instruction.operands, instruction.modifiers, instruction.mnemonic
    if {"dpp", "sdwa", "idxen", "lds", "tfe", "gds", "scale_offset"} & modifiers.keys():
        return False
    if instruction.has_invalid_operand or "null" in instruction.text:
        return False
    if name.startswith("scratch") and not {"vaddr", "saddr"} & operands.keys():
        return False
    if re.match("v_cvt_(pk_)?f32_[fb][pf]8", name) and (operands["src0"].register or 0) < VGPR0:
        return False
    if "permute" in name and "a" in re.findall(r"\b([av])\d", instruction.text):
        return False
    if "write2" in instruction.op and modifiers.get("offset0") == modifiers.get("offset1"):
        return False  # the prose says that only the first is written
    takes_constants = instruction.format != "VOP3P" and not re.search("dot|pk_f|rel|lane|8_e", name)
    last_sgpr = VCC - 10 if "rel" in name else VCC + 1
    for role, operand in operands.items():
        if operand.register is None:
            if operand.value is None or not (takes_constants or role == "imm"):
                return False
        elif (
            operand.register < VGPR0 and operand.register + operand.count > last_sgpr + 1
        ) or operand.register % VGPR0 + operand.count > 240:
            return False
    spans = [span_of(o) for role, o in operands.items() if o.register is not None and role != "dst"]
    if any(role in operands for role in _ADDRESS_ROLES):
        is_apart = sum(map(len, spans)) == len(set().union(*spans))
        is_odd = instruction.offset % 4 or ("buffer" in name and instruction.offset < 0)
        if "soffset" in operands and (operands["soffset"].value or 0) >> 31:
            return False
        return is_apart and not (instruction.format == "SMEM" and is_odd)
    if "etreg" in name:
        return operands["imm"].value & 0x3F == 1  # MODE
    return True
