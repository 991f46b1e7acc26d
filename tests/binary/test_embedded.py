"""Code in other data is found once, at its offset; what only stands for code is an error."""

import gzip
import random
import struct

import pytest

import gfxflow
from gfxflow.binary import compression, limits
from gfxflow.binary.containers import embedded
from gfxflow.binary.containers.walk import walk
from tests.binary import builders as b
from tests.binary.test_bad_input import fuzz, outcomes, patched
from tools.corpus import package_path

NOISE = random.Random(0).randbytes(1 << 15)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def holders():
    code = b.code_object()
    plain = b.bundle({"gfx900": code})
    yield code, ""
    yield plain, "::gfx900"
    for version in (1, 2, 3):
        for method in ("zlib", "zstd"):
            yield b.ccob(plain, version, method), "::gfx900"
    for version in (1, 2):
        yield b.offload_binary({"gfx900": code}, version), "::gfx900"


def test_each_kind_is_found_once_and_loads_again(tmp_path):
    data, steps = NOISE, []
    for held, inside in holders():
        data += b"odd"
        steps.append(f"{len(data):#x}{inside}")
        data += held
    path = tmp_path / "module.vmfb"
    path.write_bytes(b.zipped({"module.fb": data}))
    sources = [entry.source for entry in walk(path)]
    assert sources == [f"{path}::module.fb::{step}" for step in steps]
    assert {gfxflow.load(source).data for source in sources} == {b.code_object()}


@pytest.mark.parametrize("edge", [embedded._WINDOW, compression.PIECE])
def test_a_header_is_found_at_any_alignment_and_across_any_seam(edge):
    for held, inside in list(holders())[:3] + list(holders())[-1:]:
        for start in (edge - 70, edge - 3, edge - 2, edge - 1, edge, edge + 1):
            data = b"x" * start + held + NOISE
            assert outcomes(gzip.compress(data, 1)) == {f"{start:#x}{inside}": None}


@pytest.mark.parametrize("kind", ["so", "o", "dll", "obj"])
def test_a_host_keeps_its_numbers_and_gains_offsets(kind):
    other = b.code_object(name="other")
    sections = {".blob": other, ".hip_fat": b.bundle({"gfx900": b.code_object()})}
    host = b.host(sections, kind)
    found = outcomes(host + b.code_object())
    assert found == dict.fromkeys(["0::gfx900", hex(host.index(other)), hex(len(host))])


def test_a_copy_in_debug_information_is_not_listed():
    host = b.host({".debug_x": b.code_object(), ".blob": b.code_object()}, "o")
    assert list(outcomes(host)) == [hex(host.rindex(b.code_object()))]


def test_a_split_host_beside_its_archive_gives_only_its_own_code():
    host = b.kpack_host("lib.so", "a.kpack")
    archive = b.kpack({"lib.so#0": {"gfx900": b.code_object()}})
    found = outcomes(b.tarred({"a.kpack": archive, "lib.so": host + b.code_object()}))
    assert list(found) == ["a.kpack::lib.so#0::gfx900", f"lib.so::{len(host):#x}"]


def test_only_text_that_is_named_like_source_stays_packed():
    text = b"#" * 512 + b.code_object()
    found = outcomes(b.zipped({"a.py": text, "a.sh": text, "b.py": text[511:]}))
    assert list(found) == ["a.sh::0x200", "b.py::0x1"]


def test_false_magics_are_passed_over():
    magics = [b"\x7fELF\2\1\1\x40", b"__CLANG_OFFLOAD_BUNDLE__\0", b"CCOB\3\0\1\0"]
    magics += [b"\x10\xff\x10\xad\1\0\0\0", patched(b.code_object()[:64], 18, b"\x3e")]
    data = b"x" + b"".join(m * 500 + bytes(99) + m + NOISE[:99] for m in magics)
    assert outcomes(data + b.code_object()) == {hex(len(data)): None}


def test_damage_behind_a_whole_header_is_reported_and_bounded():
    found = outcomes(b"x" + b.code_object() + b.code_object()[:-9])
    assert found.pop("0x1") is None
    assert ["truncated" in message for message in found.values()] == [True]
    header = patched(b.code_object()[:64], 40, struct.pack("<Q", 1 << 40))
    found = outcomes(b"x" + header * 1000)
    assert len(found) == limits.MAX_DAMAGED_HEADERS + 1
    assert "the search for code stops" in found[""]


def test_nesting_through_embedded_bundles_is_limited():
    data = b.code_object()
    for _ in range(limits.MAX_DEPTH):
        data = b.zipped({"a": b"x" + b.bundle({"other-": data})})
    assert ["nested over" in message for message in outcomes(data).values()] == [True]


@pytest.mark.filterwarnings("ignore::gfxflow.binary.containers.entry.InputWarning")
def test_fuzzed_embedded_code():
    for seed, (held, _) in enumerate(holders()):
        fuzz(b"x" + held + b"y", seed, 30)


def test_the_mojo_wheel():
    if not (path := package_path("mojo")):
        pytest.skip("needs `make corpus`")
    assert [entry.kind for entry in walk(path, once=True)] == ["code-object"] * 4502


def test_a_tar_without_its_end():
    whole = b.tarred({"a": b.code_object(), "b": b"text"})
    second = whole.index(b"b\0\0\0\0\0", 512 + len(b.code_object()))
    for size in (second, second + 512 + 4, second + 1024, second + 1024 + 100):
        found = outcomes(whole[:size])
        assert found.pop("a") is None
        assert "with no end" in found.pop("") and not found
    assert list(outcomes(whole[: second + 514])) == ["a", "b"]
    assert outcomes(whole[: second + 1536]) == {"a": None}


def test_files_that_only_stand_for_code(tmp_path):
    files = {"a.co": b.code_object(), "b.HSACO": b"", "c.co": LFS, "d.so.1": LFS}
    files |= {"__init__.py": b"", "picture.png": LFS}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    for source in (tmp_path, b.zipped(files), b.tarred(files)):
        good, *bad = walk(source)
        assert good.error is None
        causes = ("b.HSACO: the file is empty", "c.co: it is a Git LFS", "d.so.1: it is a Git LFS")
        assert all(cause in str(entry.error) for cause, entry in zip(causes, bad, strict=True))
    (tmp_path / "e.co").symlink_to("gone")
    assert "e.co: No such file" in str(list(walk(tmp_path))[-1].error)
