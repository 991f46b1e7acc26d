"""The IR as users get it, what is refused, and the command."""

import json
import pickle

import pytest

import gfxflow
from gfxflow.binary.assembler import assemble
from gfxflow.raising.values import integers
from gfxflow.semantics.expressions import Op
from tests.patch.programs import function, kernel
from tests.raising.witness import OPT, complaint_of_opt

TOUR = "sample:tour"
MFMA = "v_mfma_f32_16x16x32_fp8_fp8 v[4:7], v[0:1], v[0:1], 0"


@pytest.mark.skipif(not OPT, reason="needs LLVM 22's opt")
@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "gfx1250"])
def test_llvm_accepts_every_function_of_the_tour_but_the_one_that_calls_out(target):
    obj, reasons = gfxflow.load(TOUR, target=target), []
    for address in obj.functions().address:
        try:
            assert complaint_of_opt(str(obj.function(address).lift())) == ""
        except gfxflow.LiftError as error:
            reasons.append(error.reason)
    assert reasons == ["outside-call"]


def test_each_instruction_stands_beside_its_ir():
    saxpy = gfxflow.load(TOUR, target="gfx942").function("saxpy")
    lifted = saxpy.lift()
    text, page = str(lifted), lifted._repr_html_()
    for row in saxpy.instructions().itertuples():
        assert text.count(f"; {row.address:#x}: {row.text}\n") == 1
        assert f"{row.address:#x}" in page
    for block in saxpy.cfg():
        assert f"\nL{block:x}:\n" in text


def test_a_device_function_takes_what_it_reads():
    text = str(function("v_add_u32 v0, s4, v1").lift())
    (head,) = (line for line in text.split("\n") if line.startswith("define"))
    assert "{i32} @snippet(" in head and "i32 inreg %s4.given" in head and "%v1.given" in head


@pytest.mark.parametrize(
    ("body", "target", "reason", "instruction"),
    [
        ("s_sendmsg sendmsg(MSG_INTERRUPT)", "gfx950", "opaque-instruction", "s_sendmsg"),
        ("s_setpc_b64 s[2:3]", "gfx950", "unresolved-site", "s_setpc_b64"),
        ("s_memrealtime s[4:5]", "gfx950", "hardware-state", "s_memrealtime"),
        ("s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s2", "gfx950", "mode", "s_setreg_b32"),
        ("v_mov_b32 v1, v9", "gfx950", "descriptor", "v_mov_b32"),
        ("s_store_dword s2, s[2:3], 0", "gfx950", "scalar-store", "s_store_dword"),
        ("scratch_load_dword v1, off, off", "gfx950", "stack", "scratch_load_dword"),
        ("v_cvt_pk_fp8_f32 v1, v0, v0", "gfx950", "missing-operation", "v_cvt_pk_fp8_f32"),
        (MFMA, "gfx950", "matrix-shape", "v_mfma"),
        (MFMA, "gfx1100", "matrix-shape", "v_mfma"),
        ("", "gfx1250", "wave-size", None),
    ],
)
def test_a_refusal_has_its_reason_and_its_instruction(body, target, reason, instruction):
    obj = kernel(body)
    with pytest.raises(gfxflow.LiftError, match=f"\\({reason}\\)") as caught:
        obj.retarget(target)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.reason == reason
    if instruction:
        listed = obj.instructions().set_index("address").text
        assert listed[error.address] == error.instruction and instruction in error.instruction
        assert f"{error.address:#x}, {error.instruction}" in str(error)


def test_lds_that_the_target_lacks_is_refused():
    text = "k: s_endpgm\n.rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 4\n"
    text += ".amdhsa_next_free_sgpr 4\n.amdhsa_accum_offset 4\n"
    text += ".amdhsa_group_segment_fixed_size 70000\n.end_amdhsa_kernel"
    with pytest.raises(gfxflow.LiftError, match="70,000 bytes of LDS, and gfx942 has 65,536"):
        gfxflow.assemble(f".protected k\n{text}", "gfx950").retarget("gfx942")


def test_a_variable_that_the_linker_has_yet_to_find_is_refused():
    text = "s_getpc_b64 s[0:1]\ns_add_u32 s0, s0, x@rel32@lo+4\ns_addc_u32 s1, s1, x@rel32@hi+12"
    text = f".globl f\n.type f,@function\nf: {text}\ns_load_dword s0, s[0:1], 0\ns_endpgm"
    with pytest.raises(gfxflow.LiftError, match="needs the linker"):
        gfxflow.load(assemble(text, "gfx942", link=False)).lift()


def test_only_a_kernel_is_retargeted_and_only_to_a_known_target():
    with pytest.raises(gfxflow.LiftError, match="not-a-kernel"):
        function("").function("snippet").retarget("gfx950")
    for name in ("gfx803", "gfx9999", "gfx950:fast+", "gfx1100:xnack+"):
        with pytest.raises(gfxflow.SelectionError):
            kernel("").retarget(name)


def test_the_command_writes_what_it_can_and_says_what_it_cannot(run, tmp_path):
    path = tmp_path / "new.co"
    status, out, _ = run("lift", TOUR, "-t", "gfx942", "--to", "gfx950", "-o", path, "--json")
    refused = [row for row in json.loads(out) if row["reason"]]
    assert (status, [row["reason"] for row in refused]) == (2, ["outside-call"])
    assert len(gfxflow.load(path).kernels()) == len(json.loads(out)) - 1 == 4
    status, out, err = run("lift", TOUR, "-t", "gfx942")
    assert (status, out.count("\ndefine "), err.count("outside-call")) == (2, 4, 1)


def test_a_run_refuses_a_kernel_that_differs(run, tmp_path, monkeypatch):
    old, new = tmp_path / "old.co", tmp_path / "new.co"
    own_place = "v_lshl_add_u32 v2, s4, 12, v2"
    directives = ".amdhsa_system_sgpr_workgroup_id_x 1\n.amdhsa_user_sgpr_count 4"
    kernel(f"v_xor_b32 v1, 5, v0\n{own_place}", directives=directives).save(old)
    status, out, _ = run("lift", old, "--to", "gfx950", "--run")
    assert (status, "runs agree for 1" in out) == (0, True)
    monkeypatch.setitem(integers._BINARY, Op.XOR, "or")
    status, out, _ = run("lift", old, "--to", "gfx950", "--run", "-o", new)
    assert (status, "different-results" in out, new.exists()) == (2, True, False)
    monkeypatch.setitem(integers._SHIFTS, Op.SHL, "sub")  # which leads outside the buffer
    assert "stops in the second build" in run("lift", old, "--to", "gfx950", "--run").out
    assert run("lift", old, "--to", "gfx950", "-o", old).status == 2
