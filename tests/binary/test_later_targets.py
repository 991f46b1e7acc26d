"""Targets, text and metadata that LLVM 22 does not write itself."""

import msgpack
import numpy as np
import pytest

import gfxflow
from gfxflow.binary.assembler import assemble
from gfxflow.isa.decoder import decode
from gfxflow.machine.targets import TargetId
from gfxflow.machine.traits import PROCESSORS
from gfxflow.semantics.modes import Mode, mode_changes
from tests.binary import builders as b
from tests.binary.test_bad_input import patched


@pytest.mark.parametrize(
    ("triple", "target", "flags"),
    [
        ("amdgpu9.42-amd-amdhsa-unknown-", "gfx942", 0x54C),
        ("amdgcn-amd-amdhsa-unknown-", "gfx90a:xnack-", 0x63F),
        ("amdgcn-amd-amdhsa--", "gfx940", 0x540),
        ("amdgcn-amd-amdhsa--", "gfx941:sramecc+:xnack-", 0xE4B),
        ("amdgpu12.50-amd-amdhsa-unknown-", "gfx1250-strict", 0xEB),
        ("amdgcn-amd-amdhsa--", "gfx12-5-generic", 0x100005B),
    ],
)
def test_assembly_keeps_its_own_target(triple, target, flags):
    obj = gfxflow.assemble(f'.amdgcn_target "{triple}{target}"' + b.kernel_text(target=target))
    mask = ~0xF00 if target.startswith("gfx12") else -1
    assert (obj.target, int.from_bytes(obj.data[48:52], "little") & mask) == (target, flags)
    assert obj.proof().verdict == "proven"


def test_another_triple_is_still_refused():
    with pytest.raises(gfxflow.Error, match="line 1"):
        assemble('.amdgcn_target "amdgcn-amd-amdpal--gfx942"')


@pytest.mark.parametrize("target", [name for name, p in PROCESSORS.items() if not p.traits])
def test_a_processor_with_only_a_name(target):
    obj = gfxflow.load(patched(b.code_object("gfx1100"), 48, bytes([PROCESSORS[target].machine])))
    assert obj.target == target and TargetId(target).isa_version
    assert obj.kernels().occupancy.isna().all()
    with pytest.raises(gfxflow.UnsupportedError, match=f"not supported for {target}"):
        obj.instructions()
    with pytest.raises(gfxflow.UnsupportedError, match="newer than the assembler"):
        assemble("s_endpgm", target)


def test_generic_banks_hold_for_both_processors():
    lines = [
        f"s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, {field}), {value:#x}"
        for field in ("0, 4", "12, 2", "14, 4", "12, 8", "0, 32")
        for value in (0, 1, 0x55000, 0xFF0FF)
    ]
    lines += ["s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), s0", "s_set_vgpr_msb 0x40"]
    data = gfxflow.assemble("\n".join(lines), "gfx1250")._image.code_sections[0].data

    def after(target, old):
        changes = mode_changes(decode(target, [(0, data)]))
        return [changes[n].apply(old) if n in changes else old for n in range(len(lines))]

    for old in (Mode(), Mode(0x55), Mode(0xF0, 0x0F)):
        either = list(map(Mode.join, after("gfx1250", old), after("gfx1251", old)))
        generic = after("gfx12-5-generic", old)
        assert list(map(Mode.join, generic, either)) == generic
        assert generic[:4] + generic[12:] == either[:4] + either[12:]
        assert after("gfx1250-strict", old) == after("gfx1250", old) != either


@pytest.mark.parametrize("target", ["gfx1100", "gfx1201", "gfx1250"])
def test_our_true16_text_assembles(target):
    text = [
        "v_add_f16_e32 v0.l, v1.h, v2.l",
        "v_mov_b16_e32 v3.l, 0",
        "v_cvt_f32_f16_e32 v0, v1.h",
        "v_fma_f16 v200.h, v1.l, v2.h, v3.l op_sel:[0,1,0,1]",
    ]
    assert list(gfxflow.assemble("\n".join(text), target).instructions().text) == text


@pytest.mark.parametrize("scale", [0xCC350000, 0xCC3A0000])
def test_scaled_wmma_with_any_unused_field_at_zero(scale):
    canonical = np.array([scale, 0x04020502, 0xCC884020, 0x1A023108], "<u4")
    text = decode("gfx1250", [(0, canonical.tobytes())]).texts(0, 1)[0]
    for choice in range(1, 16):
        words = canonical.copy()
        for n, (word, bit) in enumerate([(1, 26), (2, 14), (3, 27), (3, 28)]):
            words[word] ^= (choice >> n & 1) << bit
        code = decode("gfx1250", [(0, words.tobytes())])
        assert (code.texts(0, len(code)).tolist(), code.at(0).canonical) == ([text], False)


@pytest.mark.parametrize("key", [3, -1.5, None, True, b"k", [1, [2]], {1: {2: 3}}])
def test_metadata_takes_any_key(key):
    def built(value):
        argument = {".size": 8, ".offset": 0, ".value_kind": "by_value", "?": value}
        kernel = {".name": "k", ".symbol": "k.kd", ".args": [argument], "?": value}
        packed = msgpack.packb({"amdhsa.kernels": [kernel], "?": {"?": value}})
        note = b.note(packed.replace(msgpack.packb("?"), msgpack.packb(key)))
        return gfxflow.assemble(b.kernel_text(directives=".amdhsa_kernarg_size 8") + note, "gfx900")

    obj = built(1)
    assert len(obj.arguments()) == 1 and obj.check().empty
    assert len(obj.notes().value[0]) == 2
    assert gfxflow.diff(obj, built(2)).verdict == "changed"
