"""Every container gives back the bytes that went in, under a source that loads again."""

import bz2
import gzip
import lzma
import os
import tarfile
import zipfile
import zlib
from functools import cache

import pytest
import zstandard

from gfxflow.binary import blobs, compression
from gfxflow.binary.containers.entry import EntryKind, InputWarning
from gfxflow.binary.containers.walk import walk
from gfxflow.errors import Error, SelectionError
from tests.binary import builders as b

XNACK = "gfx90a:sramecc+:xnack-"
GENERIC = "gfx10-3-generic"
LONG = "a_member_with_a_long_name.o"


def objects(*targets):
    return {target: b.code_object(target) for target in targets}


@cache
def pair():
    return b.bundle(objects(XNACK, GENERIC))


@cache
def library():
    return b.host({".hip_fatbin": pair()})


def steps(*prefixes):
    return ["::".join(filter(None, (p, t))) for p in prefixes for t in (XNACK, GENERIC)]


def mixed_run():
    run = [pair(), *(b.ccob(pair(), v, m) for v in (1, 2, 3) for m in ("zlib", "zstd")), pair()]
    return b"".join(item + bytes(n * 5) for n, item in enumerate(run))


def offload_run():
    return b"".join(b.offload_binary(objects(target)) for target in (XNACK, GENERIC))


def deb(compress):
    data = compress(b.tarred({"./usr/lib/a.so": library(), "./doc.gz": gzip.compress(b"text")}))
    return b.archived({"debian-binary": b"2.0\n", "data.tar": data})


CONTAINERS = {
    "bundle": (pair, steps("")),
    **{
        f"ccob{v}-{m}": (lambda v=v, m=m: b.ccob(pair(), v, m), steps(""))
        for v in (1, 2, 3)
        for m in ("zlib", "zstd")
    },
    "run": (mixed_run, steps(*"01234567")),
    "offload1": (offload_run, [f"0::{XNACK}", f"1::{GENERIC}"]),
    "offload2": (lambda: b.offload_binary(objects(XNACK, GENERIC), 2), steps("")),
    "offloading": (
        lambda: b.host({".llvm.offloading": offload_run()}, "o"),
        [f"0::{XNACK}", f"1::{GENERIC}"],
    ),
    "kpack": (lambda: b.kpack({"a.so#0": objects(XNACK, GENERIC)}), steps("a.so#0")),
    "kpack-plain": (lambda: b.kpack({"a#1": objects(XNACK, GENERIC)}, "none"), steps("a#1")),
    "elf": (lambda: b.host({".hip_fatbin": mixed_run()}), steps(*"01234567")),
    "pe": (lambda: b.host({".hip_fat": b.ccob(pair())}, "dll"), steps("0")),
    "coff": (lambda: b.host({".hip_fatbin": pair()}, "obj"), steps("0")),
    "rdc": (
        lambda: b.host(
            {
                f"__CLANG_OFFLOAD_BUNDLE__{b.HOST_ID}": b"\0",
                **{
                    f"__CLANG_OFFLOAD_BUNDLE__hip-amdgcn-amd-amdhsa--{target}": data
                    for target, data in objects(XNACK, GENERIC).items()
                },
            },
            "o",
        ),
        steps(""),
    ),
    **{
        f"ar-{form}": (
            lambda form=form: b.archived({"odd": b"1", LONG: library(), "b": pair()}, form),
            steps(f"{LONG}::0", "b"),
        )
        for form in ("gnu", "bsd", "coff")
    },
    **{
        f"zip{method}": (
            lambda method=method: b.zipped({"x.py": b"pass", "p/a.so": library()}, method),
            steps("p/a.so::0"),
        )
        for method in (0, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    },
    "tar": (lambda: b.tarred({"BZh": b"x", "d" * 200: pair()}), steps("d" * 200)),
    "pax": (lambda: b.tarred({"é" * 200: pair()}, tarfile.PAX_FORMAT), steps("é" * 200)),
    **{
        f"deb-{module.__name__}": (
            lambda module=module: deb(module.compress),
            steps("data.tar::usr/lib/a.so::0"),
        )
        for module in (gzip, bz2, lzma, zstandard)
    },
    "nested": (lambda: b.zipped({"a": b.tarred({"b": b.zipped({"c": pair()})})}), steps("a::b::c")),
}


@cache
def built(name):
    return CONTAINERS[name][0]()


@pytest.mark.parametrize("name", CONTAINERS)
def test_bytes_and_sources_come_back(name, tmp_path):
    path = tmp_path / "no suffix"
    path.write_bytes(built(name))
    entries = list(walk(path))
    assert [e.source for e in entries] == [f"{path}::{step}" for step in CONTAINERS[name][1]]
    for entry in entries:
        target = entry.source.rpartition("::")[2]
        assert (entry.kind, str(entry.target)) == (EntryKind.CODE_OBJECT, target)
        assert entry.read() == b.code_object(target)
        assert entry.size == len(entry.read())
        assert [again.read() for again in walk(entry.source)] == [entry.read()]
    assert [e.read() for e in walk(built(name))] == [e.read() for e in entries]


def test_a_magic_inside_a_payload_is_not_a_bundle():
    inner = b.bundle({"gfx900": b.code_object() + b.ccob(pair()) + pair()})
    stored = b.ccob(inner, 1, "zlib", packed=zlib.compress(inner, 0))
    assert [e.source for e in walk(inner + stored)] == ["<bytes>::0::gfx900", "<bytes>::1::gfx900"]


def test_the_elf_header_wins_over_the_id():
    (entry,) = walk(b.ccob(b.bundle({"gfx906": b.code_object("gfx900")})))
    assert str(entry.target) == "gfx900"


def test_other_kinds_are_listed_as_what_they_are():
    entries = {
        "gfx900": b"BC\xc0\xde....",
        "hip-spirv64-amd-amdhsa--amdgcnspirv": b"\x03\x02\x23\x07....",
        "openmp-nvptx64-nvidia-cuda--sm_80": b".version 8.0",
    }
    found = list(walk(b.bundle(entries), name="x"))
    assert [(e.source, e.kind, e.target and str(e.target)) for e in found] == [
        ("x::gfx900", "bitcode", "gfx900"),
        ("x::amdgcnspirv", "spirv", None),
        ("x::sm_80", "other", None),
    ]
    with pytest.raises(Error, match=r"^x::gfx900: this is LLVM bitcode"):
        found[0].image()


def test_awkward_names_load_again(tmp_path):
    names = ["a::b", "a:", ":b", "50%", "x\n\x1b[2J", "../../up", "/abs", "same", "same~2"]
    path = tmp_path / "we::ird.tar"
    members = {name: b.code_object() + bytes([n]) for n, name in enumerate(names)}
    path.write_bytes(b.tarred(members) + b.tarred({"same": b.code_object()}))
    entries = list(walk(path))
    assert [e.read() for e in entries] == [*members.values(), b.code_object()]
    for entry in entries:
        assert entry.source.isprintable()
        assert next(walk(entry.source)).read() == entry.read()
    assert os.listdir(tmp_path) == [path.name]


def test_a_prefix_of_a_source_selects_and_a_wrong_step_lists_the_choices(tmp_path):
    (path := tmp_path / "a.whl").write_bytes(b.zipped({"a.so": library(), "b.so": library()}))
    assert len(list(walk(f"{path}::b.so"))) == 2
    with pytest.raises(SelectionError, match=f"no 'gfx1' in this bundle; it has .*{GENERIC}"):
        next(walk(f"{path}::b.so::0::gfx1"))
    with pytest.raises(Error, match="open the bytes again"):
        next(walk(next(walk(pair())).source))


def test_folder_is_sorted_and_gives_each_file_once(tmp_path):
    (root := tmp_path / "root" / "lib").mkdir(parents=True)
    for name in ("z.co", "a.co", "../../outside.co"):
        (root / name).write_bytes(b.code_object())
    (root / "host.s").write_text("ret\n")
    (root / "k.amdgcn").write_text('.amdgcn_target "amdgcn-amd-amdhsa--gfx900"\ns_endpgm\n')
    for name, to in {"alias": "a.co", "loop": "..", "dead": "x", "out": "../../outside.co"}.items():
        (root / name).symlink_to(to)
    os.mkfifo(root / "pipe")
    sources = [entry.source for entry in walk(root.parent)]
    assert sources == [str(root / name) for name in ("a.co", "k.amdgcn", "out", "z.co")]


@cache
def split_tree():
    return {
        "lib/a.so": b.kpack_host("lib/a.so", "../.kpack/blas_@GFXARCH@.kpack"),
        ".kpack/blas_gfx900.kpack": b.kpack(
            {"lib/a.so#0": objects("gfx900"), "lib/a.so.1#0": objects("gfx900")}
        ),
        ".kpack/blas_gfx10.kpack": b.kpack({"lib/a.so#0": objects(GENERIC)}, "none"),
    }


def test_a_host_finds_its_kpack_archives_on_disk_and_in_a_wheel(tmp_path):
    root = tmp_path / "[tree]"
    for name, data in split_tree().items():
        (root / name).parent.mkdir(exist_ok=True, parents=True)
        (root / name).write_bytes(data)
    (wheel := tmp_path / "a.whl").write_bytes(b.zipped(split_tree()))
    for host in (f"{root}/lib/a.so", f"{wheel}::lib/a.so"):
        found = {entry.source: entry.read() for entry in walk(host)}
        assert found == {f"{host}::0::{t}": data for t, data in objects(GENERIC, "gfx900").items()}
        assert all(next(walk(source)).read() == data for source, data in found.items())
    assert len(list(walk(root / "lib"))) == 2
    for whole in (root, wheel):
        assert [".kpack::" in entry.source for entry in walk(whole)] == [True] * 3


def test_a_host_says_where_its_missing_kpack_should_be():
    with pytest.raises(Error, match=r"kpack archive.*blas_@GFXARCH@\.kpack"):
        next(walk(split_tree()["lib/a.so"]))


def test_md5_mismatch_warns_and_reads():
    with pytest.warns(InputWarning, match="^x: .*MD5"):
        entries = list(walk(b.ccob(pair(), digest=b"12345678"), name="x"))
    assert entries[0].read() == b.code_object(XNACK)


def test_listing_and_reopening_unpack_no_more_than_they_need(tmp_path, monkeypatch):
    unpacked = []
    collect = blobs._collect
    monkeypatch.setattr(blobs, "_collect", lambda *a, **k: unpacked.append(1) or collect(*a, **k))
    members = {"a.co": b.code_object(), "b.kpack": built("kpack"), "c": b.ccob(pair()) * 3}
    (path := tmp_path / "a.zip").write_bytes(b.zipped(members))
    assert next(walk(f"{path}::a.co")).size == len(b.code_object())
    assert not unpacked
    assert len(list(walk(f"{path}::b.kpack"))) == 2
    assert len(unpacked) == 1
    next(walk(f"{path}::c::1::{XNACK}")).read()
    assert len(unpacked) == 3


def test_entries_outlive_the_cache_and_large_ones_spill(monkeypatch):
    monkeypatch.setattr(blobs, "CACHE_SIZE", 0)
    monkeypatch.setattr(blobs, "SPILL_FROM_SIZE", 1000)
    monkeypatch.setattr(compression, "PIECE", 700)
    entries = list(walk(gzip.compress(b.zipped({"a": mixed_run(), "b": pair()}))))
    assert [e.read() for e in entries] == [*objects(XNACK, GENERIC).values()] * 9
    assert len(blobs._cache._held) <= 3


def test_a_rewritten_file_is_read_afresh_and_old_entries_say_so(tmp_path):
    (path := tmp_path / "a").write_bytes(pair() + bytes(2 << 20))
    old = next(walk(path))
    path.write_bytes(b.code_object())
    assert [str(entry.target) for entry in walk(path)] == ["gfx900"]
    with pytest.raises(Error, match="changed since it was opened"):
        old.read()
