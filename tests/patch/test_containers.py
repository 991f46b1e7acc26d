"""`gfxflow patch`, and patched objects back in their bundles, libraries and wheels."""

import base64
import csv
import ctypes
import gzip
import hashlib
import io
import json
import shutil
import subprocess
import zipfile
from functools import cache
from pathlib import Path

import pytest

import gfxflow
from tests.binary import builders
from tests.patch.programs import function

SPLIT = ("--rules", "split-ds-pairs")
RUNTIME = """
struct wrapper { unsigned magic, version; const char *bundle; void *unused; };
const char *registered[2];
static int count;
void __hipRegisterFatBinary(const struct wrapper *w) {
    if (w->magic == 0x48495046 && w->version == 1) registered[count++] = w->bundle;
}
"""
UNIT = r"""
__asm__(".section .hip_fatbin,\"a\"\n.p2align 12\nbundle: .incbin \"%s\"\n.previous");
extern const char bundle[] __attribute__((visibility("hidden")));
static const struct { unsigned magic, version; const char *bundle; void *unused; } wrapper
    __attribute__((section(".hipFatBinSegment"), aligned(8))) = {0x48495046, 1, bundle, 0};
void __hipRegisterFatBinary(const void *);
__attribute__((constructor)) static void start(void) { __hipRegisterFatBinary(&wrapper); }
"""


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def objects():
    """The first has a pair, and the second has none."""
    return gfxflow.load("sample:tour", "gfx942").data, builders.code_object("gfx900")


@cache
def patched():
    return gfxflow.load(objects()[0]).patch("split-ds-pairs").data, objects()[1]


def bundled(pair):
    return builders.bundle(dict(zip(("gfx942", "gfx900"), pair, strict=True)))


def contents(source):
    return [obj.data for obj in gfxflow.open(source)]


def library(pack, *flags):
    """It has two translation units, and a stub of the runtime that notes what each registers."""
    Path("runtime.c").write_text(RUNTIME)
    for name, bundle in (
        ("a", bundled(objects())),
        ("b", builders.bundle({"gfx900": objects()[1]})),
    ):
        Path(f"{name}.bin").write_bytes(pack(bundle))
        Path(f"{name}.c").write_text(UNIT % f"{name}.bin")
    command = ["gcc", "-shared", "-fPIC", "-Wl,-Bsymbolic", *flags, "a.c", "b.c", "runtime.c"]
    subprocess.run([*command, "-o", "in.so"], check=True)
    return Path("in.so")


def registered(path):
    """Return the objects of each bundle. HIP reads one from the file that is mapped there."""
    path = Path(path).resolve()
    loaded = ctypes.CDLL(str(path))
    maps = map(str.split, Path("/proc/self/maps").read_text().splitlines())
    spans = [
        (*(int(n, 16) for n in m[0].split("-")), int(m[2], 16)) for m in maps if m[-1] == str(path)
    ]
    found = []
    for pointer in (ctypes.c_void_p * 2).in_dll(loaded, "registered"):
        (offset,) = (pointer - low + start for low, high, start in spans if low <= pointer < high)
        assert ctypes.string_at(pointer, 64) == path.read_bytes()[offset : offset + 64]
        binary = gfxflow.open(b"\0" + path.read_bytes()[offset:])
        found.append([obj.data for obj in binary if "::0x1::" in obj.source])
    return found


@pytest.mark.parametrize(
    "pack",
    [bytes, builders.ccob, lambda b: builders.ccob(b, 2, "zlib"), lambda b: builders.ccob(b, 1)],
)
def test_a_bundle_keeps_its_form(run, pack, recwarn):
    Path("in").write_bytes(old := pack(bundled(objects())))
    status, out, _ = run("patch", "in", *SPLIT, "-o", "out")
    assert status == 0 and out.endswith("1 patched, 1 untouched, 0 refused\n")
    assert contents("out") == list(patched()) and not recwarn.list  # as a wrong hash would give
    assert Path("out").read_bytes()[:8] == old[:8] and Path("in").read_bytes() == old
    assert run("patch", "out", *SPLIT, "-o", "again").status == 0
    assert Path("again").read_bytes() == Path("out").read_bytes()


@pytest.mark.parametrize(
    ("pack", "flags"),
    [
        (bytes, ()),
        (bytes, ("-Wl,-z,pack-relative-relocs",)),
        (lambda bundle: builders.ccob(bundle) + bytes(4096), ()),
    ],
    ids=["moved", "packed relocations", "in place"],
)
def test_a_library_loads_and_hands_over_the_new_bundle(run, pack, flags):
    path = library(pack, *flags)
    assert run("patch", path, *SPLIT, "-o", "out.so").status == 0
    assert (Path("out.so").stat().st_size == path.stat().st_size) == (pack is not bytes)
    subprocess.run(["strip", "out.so", "-o", "stripped.so"], check=True)
    for name in ("out.so", "stripped.so"):
        assert registered(name) == [list(patched()), [objects()[1]]]
        assert contents(name) == [*patched(), objects()[1]]


def test_a_library_with_no_header_to_spare_loads_and_comes_with_a_warning(run):
    path = library(bytes, "-Wl,--build-id=none", "-fcf-protection=none")
    assert "GNU strip would break it" in run("patch", path, *SPLIT, "-o", "out.so").err
    assert registered("out.so")[0] == list(patched())


def test_a_library_can_grow_twice(run):
    assert run("patch", library(bytes), *SPLIT, "-o", "once.so").status == 0
    assert (
        run("patch", "once.so", "--rules", "count-blocks", "-t", "gfx942", "-o", "b.so").status == 0
    )
    subprocess.run(["strip", "b.so"], check=True)
    assert registered("b.so")[0] == contents("b.so")[:2] != list(patched())


def test_a_wheel_gets_its_record_right(run):
    members = {
        "p/lib.so": library(bytes).read_bytes(),
        "p/a,b.co": objects()[0],
        "p/x.py": b"x = 1",
    }

    def line(name, data):
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        return [name, f"sha256={digest}", str(len(data))]

    record, text = "p-1.dist-info/RECORD", io.StringIO()
    csv.writer(text).writerows([*map(line, members, members.values()), [record, "", ""]])
    Path("in.whl").write_bytes(builders.zipped({**members, record: text.getvalue().encode()}))
    assert run("patch", "in.whl", *SPLIT, "-o", "out.whl", "-j", 2).status == 0
    with zipfile.ZipFile("out.whl") as wheel:
        assert wheel.namelist() == [*members, record] and wheel.read("p/x.py") == b"x = 1"
        rows = list(csv.reader(wheel.read(record).decode().splitlines()))
        assert rows == [*(line(name, wheel.read(name)) for name in members), [record, "", ""]]
    assert contents("out.whl") == [*patched(), objects()[1], patched()[0]]


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda o: builders.tarred({"k.co": o}), "a tar archive"),
        (lambda o: builders.archived({"k.co": o}), "an archive"),
        (lambda o: gzip.compress(o), "a compressed file"),
        (lambda o: builders.offload_binary({"gfx942": o}), "an offload binary"),
        (lambda o: builders.kpack({"lib.so#0": {"gfx942": o}}), "a kpack archive"),
        (lambda o: builders.host({".hip_fat": builders.bundle({"gfx942": o})}, "dll"), "Windows"),
        (
            lambda o: builders.host({".hip_fatbin": builders.bundle({"gfx942": o})}, "o"),
            "object file",
        ),
        (lambda o: builders.host({".hip_fatbin": builders.bundle({"gfx942": o})}), "pointers"),
        (lambda o: builders.host({".rodata": o}), "embedded in its data"),
    ],
)
def test_other_containers_are_refused_by_name_and_written_singly(run, make, named):
    Path("in").write_bytes(make(objects()[0]))
    status, _, err = run("patch", "in", *SPLIT, "-o", "out")
    assert status == 2 and named in err and "--singly" in err and not Path("out").exists()
    assert run("patch", "in", *SPLIT, "-o", "out", "--singly").status == 0
    assert [path.read_bytes() for path in Path("out").iterdir()] == [patched()[0]]


def test_one_refusal_keeps_a_container_from_being_written(run):
    stray = function("ds_read2_b32 v[0:1], v2 offset1:1\ns_swappc_b64 s[4:5], s[8:9]", "gfx900")
    Path("in").write_bytes(bundled((objects()[0], stray.data)))
    status, out, err = run("patch", "in", *SPLIT, "-o", "out")
    assert status == 2 and "1 patched, 0 untouched, 1 refused" in out
    assert "in::gfx900: at 0x" in err and "unresolved" in err and not Path("out").exists()


def test_a_dry_run_lists_the_sites_and_writes_nothing(run):
    status, out, _ = run("patch", "sample:tour", *SPLIT, "--dry-run", "-o", "out", "--json")
    assert status == 0 and not list(Path().iterdir())
    assert [(row["target"], row["route"]) for row in json.loads(out)] == [
        (target, "near") for target in ("gfx942", "gfx1100", "gfx1250")
    ]


def test_no_input_is_replaced(run):
    Path("in").write_bytes(objects()[0])
    shutil.copy(Path(gfxflow.__file__).with_name("patch") / "builtin/count-blocks.toml", "r.toml")
    for output in ("in", "r.toml"):
        old = Path(output).read_bytes()
        status, _, err = run("patch", "in", "--rules", "r.toml", "-o", output)
        assert status == 2 and "will not replace it" in err and Path(output).read_bytes() == old


def test_run_refuses_a_patch_that_changes_results(run):
    assert (
        "runs agree for 1 of 1 kernel"
        in run("patch", "sample:tour::gfx942", *SPLIT, "--dry-run", "--run").out
    )
    Path("r.toml").write_text('op = "v_fmac_f32"\nfunction = "saxpy"\nafter = "v_mov_b32 {dst}, 1"')
    arguments = "patch", "sample:tour::gfx942", "--rules", "r.toml", "-o", "out"
    status, _, err = run(*arguments, "--run")
    assert status == 2 and "on the emulator, arg2[0]" in err and not Path("out").exists()
    assert run(*arguments).status == 0
