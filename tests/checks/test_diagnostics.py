import json
import struct
from collections import Counter

import pytest

import gfxflow
from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.image import Image
from gfxflow.cli.main import main
from tests.binary import builders as b
from tools.corpus import package_path

VGPR_COUNT = "COMPUTE_PGM_RSRC1_GRANULATED_WORKITEM_VGPR_COUNT"
SGPR_COUNT = "COMPUTE_PGM_RSRC1_GRANULATED_WAVEFRONT_SGPR_COUNT"
ACCUM_OFFSET = "COMPUTE_PGM_RSRC3_ACCUM_OFFSET"
CALL = """s_getpc_b64 s[4:5]
s_add_u32 s4, s4, helper@rel32@lo+4
s_addc_u32 s5, s5, helper@rel32@hi+12
s_swappc_b64 s[6:7], s[4:5]
s_endpgm
.type helper,@function
helper: v_mov_b32 v8, 0
s_setpc_b64 s[6:7]"""


def built(target="gfx900", body="", extra="", flips=(), **options):
    text = b.kernel_text(body=body + "\ns_endpgm", target=target, **options) + extra
    data = bytearray(assemble(text, target))
    start = data.index(Image(data, "x").kernels[0].descriptor.data)
    for bit in flips:
        data[start + bit // 8] ^= 1 << bit % 8
    return bytes(data)


def findings(data, *columns):
    table = gfxflow.load(data).check().query("code != 'no-metadata'")  # most here have none
    return list(table[list(columns or ("code", "severity"))].itertuples(index=False, name=None))


def metadata(**values):
    entry = {".symbol": "k.kd", **{f".{key}": value for key, value in values.items()}}
    return b.note({"amdhsa.kernels": [entry]})


def test_the_samples_are_clean():
    assert [len(obj.check()) for obj in gfxflow.open("sample:tour")] == [0, 0, 0]


def test_every_reserved_field_is_reported():
    data = built("gfx1030", flips=(100, 391, 404, 511))
    assert findings(data, "code", "severity", "field", "bits") == [
        ("reserved-bits", "error", "RESERVED", (127, 96)),
        ("reserved-bits", "note", SGPR_COUNT, (393, 390)),
        ("reserved-bits", "error", "COMPUTE_PGM_RSRC1_PRIV", (404, 404)),
        ("reserved-bits", "error", "RESERVED", (511, 480)),
    ]
    assert "must be zero on gfx10+" in findings(data, "message")[1][0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"flips": [130], "body": "s_nop 0"}, ["entry-alignment"]),
        ({"flips": [160]}, ["entry-outside-code"]),
        ({"flips": [191]}, ["entry-outside-code"]),
        ({"extra": ".size k.kd, 60"}, ["descriptor-size"]),
        ({"extra": ".p2align 6\ncut.kd: .long 0"}, ["descriptor-size"]),
        ({"flips": [451]}, ["user-sgpr-count"]),
        ({"target": "gfx942", "flips": [464]}, ["user-sgpr-count"]),
        ({"flips": [17]}, ["lds-size"]),
        ({"target": "gfx950", "flips": [17]}, []),
        ({"target": "gfx1250", "flips": [458]}, ["wave-size"]),
        ({"extra": metadata(group_segment_fixed_size=4)}, ["metadata-mismatch"]),
        ({"extra": metadata(private_segment_fixed_size=4)}, ["metadata-mismatch"]),
        ({"extra": metadata(wavefront_size=32)}, ["metadata-mismatch"]),
        ({"extra": metadata(vgpr_count=9, sgpr_count=25)}, ["metadata-mismatch"] * 2),
        ({"extra": metadata(kernarg_segment_size=8)}, []),
        ({"extra": metadata(kernarg_segment_size=8), "flips": [68]}, ["metadata-mismatch"]),
        ({"extra": metadata(vgpr_count="many", args=[1])}, ["bad-metadata"] * 2),
        ({"extra": b.note(b"\xc1"), "flips": [100]}, ["bad-metadata", "reserved-bits"]),
    ],
)
@pytest.mark.filterwarnings("ignore:<bytes>")  # kernels() warns of what the damage hides
def test_descriptor_faults(options, expected):
    data = built(**options)
    assert [code for (code,) in findings(data, "code")] == expected
    assert list(gfxflow.load(data).kernels().name) == ["k"]


def test_a_misaligned_descriptor():
    text = b.kernel_text().replace(".p2align 6", ".p2align 6\n.long 0")
    assert findings(assemble(text, "gfx900")) == [("descriptor-alignment", "error")]


@pytest.mark.parametrize(
    ("target", "body", "options", "expected"),
    [
        ("gfx900", "v_mov_b32 v7, 0", {}, None),
        ("gfx900", "v_add_f64 v[0:1], v[7:8], 0", {}, ("error", VGPR_COUNT, "v8 at")),
        ("gfx900", "s_endpgm\nv_mov_b32 v99, 0", {}, None),
        ("gfx900", CALL, {}, ("error", VGPR_COUNT, "in helper")),
        ("gfx900", CALL.replace("s_swappc_b64", "s_mov_b64"), {}, None),
        (
            "gfx900",
            "s_nop 0\n.type f,@function\nf: v_mov_b32 v8, 0",
            {},
            ("error", VGPR_COUNT, "f"),
        ),
        ("gfx900", "s_mov_b32 s23, 0", {}, None),
        ("gfx900", "s_mov_b32 s24, 0", {}, ("error", SGPR_COUNT, "grants 24 SGPRs")),
        ("gfx900", "s_mov_b32 vcc_lo, s23", {}, ("warning", SGPR_COUNT, "rounds up to 32")),
        ("gfx900", "s_mov_b32 vcc_lo, s31", {"sgprs": 24}, ("error", SGPR_COUNT, "take 2")),
        ("gfx803", "s_mov_b32 s21, 0\nflat_load_dword v0, v[0:1]", {}, None),
        ("gfx1030", "s_mov_b32 s105, 0", {}, None),
        ("gfx908", "v_accvgpr_write_b32 a8, 0", {}, ("error", VGPR_COUNT, "8 AGPRs")),
        ("gfx90a", "v_accvgpr_write_b32 a3, v3", {}, None),
        ("gfx90a", "v_accvgpr_write_b32 a4, v3", {}, ("error", VGPR_COUNT, "4 AGPRs")),
        ("gfx90a", "v_accvgpr_write_b32 a0, v4", {}, ("error", ACCUM_OFFSET, "start at v4")),
        ("gfx90a", "v_mov_b32 v4, 0", {}, ("warning", ACCUM_OFFSET, "start at v4")),
        ("gfx1250", "s_set_vgpr_msb 1\nv_mov_b32 v0, 0", {}, None),
        ("gfx1250", "s_set_vgpr_msb 64\nv_mov_b32 v0, 0", {}, ("error", VGPR_COUNT, "v256")),
    ],
)
def test_registers_against_the_grant(target, body, options, expected):
    found = findings(built(target, body, **options), "code", "severity", "field", "message")
    assert [row[:3] for row in found] == (
        [("register-overflow", *expected[:2])] if expected else []
    )
    assert all(expected[2] in row[3] for row in found)


def test_a_target_without_tables_still_has_its_metadata():
    data = bytearray(built(extra=metadata(vgpr_count=5)))
    data[48:52] = struct.pack("<I", 0xEE)
    assert findings(bytes(data)) == [("not-checked", "warning")]
    row = gfxflow.load(bytes(data)).kernels().iloc[0]
    assert (row.vgprs, row.occupancy, row.code_size) == (5, None, None)
    old = gfxflow.load(built("gfx700", vgprs=100)).kernels().iloc[0]
    assert (old.occupancy, old.occupancy_limit, old.code_size) == (2, "vgprs", None)


def test_resources_and_arguments_are_the_compilers():
    source = """kernel __attribute__((reqd_work_group_size(64, 2, 1)))
    void k(global float *out, int n) {
        local float tile[8192];
        volatile float stack[9];
        tile[n] = stack[n]; __builtin_amdgcn_s_barrier(); *out = tile[n + 1];
        __asm__ volatile("" ::: "v20", "a5", "s40");
    }"""
    clang = "clang -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -cl-no-stdinc -O2 k.cl -o out"
    clang += " -cl-kernel-arg-info"
    listing = b.run_zig({"k.cl": source}, clang + " -S").decode()
    obj = gfxflow.load(b.run_zig({"k.cl": source}, clang + " -c"))
    row = obj.kernels().iloc[0]
    for comment in (
        f"TotalNumSgprs: {row.sgprs}\n",
        f"TotalNumVgprs: {row.vgprs}\n",
        f"NumAgprs: {row.agprs}\n",
        f"ScratchSize: {row.scratch}\n",
        f"LDSByteSize: {row.lds} ",
        f"Occupancy: {row.occupancy}\n",
        f"codeLenInByte = {row.code_size}\n",
    ):
        assert "; " + comment in listing
    assert (row.workgroup_size, row.occupancy_limit, row.lds_count) == (128, "lds", 2)
    arguments = obj.arguments()[["name", "type", "offset", "size"]].values.tolist()
    assert arguments[:2] == [["out", "float*", 0, 8], ["n", "int", 8, 4]]


def test_the_gate(tmp_path, capsys):
    gates = ([], ["--fail-on", "error"], ["--fail-on", "warning"])
    for bit, statuses in ((391, [0, 0, 0]), (422, [0, 0, 1]), (100, [0, 1, 1])):
        (path := tmp_path / str(bit)).write_bytes(built("gfx1030", extra=metadata(), flips=[bit]))
        assert [main(["check", str(path), *gate]) for gate in gates] == statuses
    assert "1 error, 0 warnings, 0 notes in 1 kernel of 1 code object" in capsys.readouterr().out
    main(["check", str(path), "--json"])
    (record,) = json.loads(capsys.readouterr().out)
    assert (record["source"], record["kernel"], record["bits"]) == (str(path), "k", [127, 96])


@pytest.mark.parametrize(
    ("show", "expected"),
    [
        ("resources", "occupancy"),
        ("arguments", "global_buffer"),
        ("descriptors", "95:64"),
        ("directives", ".amdhsa_kernarg_size"),
    ],
)
def test_kernels_command(show, expected, capsys):
    assert main(["kernels", "sample:tour", "-t", "gfx942", "-f", "saxpy", "--show", show]) == 0
    printed = capsys.readouterr().out
    assert expected in printed
    assert "matmul" not in printed


@pytest.mark.parametrize(("package", "expected"), [("jax", {}), ("rocrand", {"note": 80})])
@pytest.mark.sweep
def test_shipped_compiler_output_has_no_faults(package, expected):
    if (path := package_path(package)) is None:
        pytest.skip("needs `make corpus`")
    assert Counter(s for obj in gfxflow.open(path) for s in obj.check().severity) == expected
