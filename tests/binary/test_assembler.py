import pytest

from gfxflow.binary import assembler
from gfxflow.binary.assembler import assemble
from gfxflow.binary.containers.walk import walk
from gfxflow.binary.elf.image import Image
from gfxflow.errors import Error
from tests.binary import builders as b

DECLARED = '\t.amdgcn_target "amdgcn-amd-amdhsa--gfx90a:xnack-"\n'


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        (
            "s_nop 0\r\n  v_nope v1\r\n",
            "gfx900",
            "line 2, column 3: invalid instruction.*v_nope v1",
        ),
        (".macro m\nnope\n.endm\nm\nnope", "gfx900", r"line 4, .*\(and 1 more\)"),
        ("s_nop 0", None, "name a target"),
        ("s_nop 0", "gfx9000", "unknown target gfx9000; the choices are .*gfx900"),
        ("s_nop 0", "gfx1100:xnack+", "invalid target ID"),
        (DECLARED, "gfx900", "is for gfx90a:xnack-"),
        (
            ".hidden f\ns_mov_b32 s0, f@rel32@lo",
            "gfx900",
            "line 2, column 15: cannot link: undefined hidden symbol: f",
        ),
        (
            "s_nop 0 ; vv1\n/* vv1\n*/ .globl vv1\n  v_mov_b32 v0, vv1",
            "gfx942",
            "line 4, column 17: vv1 is no register and no defined symbol: v_mov_b32 v0, vv1$",
        ),
        (
            ".globl f\nf: s_mov_b32 s0, f",
            "gfx942",
            "line 2, column 18: f is exported, .*f@rel32@lo",
        ),
        ("v_cmp_eq_u32 vcc, v0, v1\nnope", "gfx1030", "line 2, "),
    ],
)
def test_errors_are_one_line(text, target, message):
    with pytest.raises(Error, match=f"^<assembly>: .*{message}") as caught:
        assemble(text, target)
    assert "\n" not in str(caught.value)


def test_time_is_limited(monkeypatch):
    monkeypatch.setattr(assembler, "MAX_SECONDS", 0.2)
    with pytest.raises(Error, match="did not finish"):
        assemble(".rept 99999\n.rept 99999\n.set a, 1\n.endr\n.endr", "gfx900")


@pytest.mark.parametrize(
    "flags",
    ["-mcpu=gfx1100 -mwavefrontsize64", "-mcpu=gfx1250", "-mcpu=gfx906 -mcode-object-version=4"],
)
def test_compiler_output_opens_however_it_was_saved(flags, tmp_path):
    files = {"k.cl": "kernel void k(global int *p) { if (p[p[0]] > 3) p[1] = 2; } // é"}
    clang = f"clang -target amdgcn-amd-amdhsa -nogpulib -cl-no-stdinc -O2 {flags} k.cl -o out"
    compiled = Image(b.run_zig(files, f"{clang} -c"), "x")
    text = b.run_zig(files, f"{clang} -S") + b"; \xe9"
    for n, saved in enumerate((text, b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))):
        (path := tmp_path / f"{n}.txt").write_bytes(saved)
        (entry,) = walk(path)
        image = entry.image()
        assert (entry.source, image.version) == (str(path), compiled.version)
        assert image.code_sections[0].data == compiled.code_sections[0].data
        assert image.kernels[0].wave_size == compiled.kernels[0].wave_size
        assert image.kernels[0].metadata == compiled.kernels[0].metadata


def test_a_file_without_a_target_gets_it_in_its_source(tmp_path):
    (tmp_path / "body.inc").write_text("s_endpgm")
    (path := tmp_path / "k.s").write_text('.include "body.inc"')
    with pytest.raises(Error, match="name a target"):
        next(walk(path))
    (entry,) = walk(path, assembly_target="gfx942")
    assert entry.source == f"{path}::gfx942"
    assert next(walk(entry.source)).read() == entry.read()
