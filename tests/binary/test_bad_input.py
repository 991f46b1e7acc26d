"""Damaged, foreign and oversized files give a result or a one-line `Error`."""

import gzip
import random
import struct
import subprocess
import sys
import zipfile

import pytest
import zstandard

from gfxflow.binary import limits
from gfxflow.binary.assembler import assemble
from gfxflow.binary.containers.walk import walk
from gfxflow.errors import Error
from tests.binary import builders as b
from tests.binary.test_image import LINKED_TEXT
from tests.binary.test_walk import CONTAINERS, GENERIC, XNACK, built, library, pair, split_tree


def patched(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]


def outcomes(data):
    """For each entry's steps: None if it opens, or else the message."""
    found = {}
    for entry in walk(data, name="f"):
        try:
            entry.image()
            found[entry.source[3:]] = None
        except Error as error:
            assert str(error).startswith(entry.source + ": ")
            found[entry.source[3:]] = str(error)
    return found


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: b"hello\n", "not a code object"),
        (lambda: b"MZ is how this text starts" * 9, "not a code object"),
        (lambda: b.code_object()[:40], "ELF header is truncated"),
        (lambda: b.code_object()[:-1], "section table is truncated"),
        (lambda: patched(b.code_object(), 8, b"\0"), "code object v2 is not supported"),
        (lambda: patched(b.code_object(), 7, b"A"), "built for PAL"),
        (lambda: patched(b.code_object(), 4, b"\1"), "not 64-bit"),
        (lambda: b.host({}), "host binary with no AMD GPU code"),
        (lambda: b.host({".hip_fatbin": None}), "the code is elsewhere"),
        (lambda: b.zipped({"a.py": b"pass"}), "no AMD GPU code in this zip archive"),
        (lambda: b.zipped({"a": pair()})[:-30], "truncated or damaged"),
        (lambda: patched(pair(), 24, b"\xff" * 8), "entries is truncated"),
        (lambda: patched(b.ccob(pair()), 4, b"\4"), "version 4 is not supported"),
        (lambda: b.ccob(pair())[:-1], "truncated"),
        (lambda: b.ccob(pair(), size=len(pair()) - 1), "more than the"),
        (lambda: b.ccob(pair(), size=len(pair()) + 1), "declared"),
        (lambda: b.ccob(b.ccob(pair())), "does not unpack to a bundle"),
        (lambda: b"!<thin>\n", "thin archive"),
    ],
)
def test_a_file_that_cannot_be_opened(make, cause):
    with pytest.raises(Error, match=f"^f: .*{cause}"):
        list(walk(make(), name="f"))


def test_paths_that_cannot_be_opened(tmp_path):
    for path, cause in ((tmp_path / "x", "No such"), (tmp_path, "no AMD GPU code"), ("\0", "null")):
        with pytest.raises(Error, match=cause):
            list(walk(path))


def test_a_truncated_bundle_keeps_its_whole_entries():
    found = outcomes(pair()[:-10])
    assert found[XNACK] is None
    assert "truncated" in found[GENERIC]


@pytest.mark.parametrize(
    "damage",
    [
        lambda: patched(b.ccob(pair()), 60, b"\xff" * 40),
        lambda: patched(b.ccob(pair()), 8, b"\xff" * 8),
        lambda: patched(b.ccob(pair()), 8, bytes(8)),
        lambda: patched(b.ccob(pair(), 1, "zlib"), 22, b"\xff" * 40),
        lambda: patched(pair(), 24, b"\xff" * 8),
        lambda: patched(pair(), 0, b"?"),
    ],
)
def test_bundles_around_a_damaged_one_open(damage):
    found = outcomes(pair() + damage() + bytes(9) + b.ccob(pair()))
    assert found.pop("1")
    assert found == {f"{n}::{target}": None for n in (0, 2) for target in (XNACK, GENERIC)}


def test_members_around_a_damaged_one_open():
    good = b.code_object()
    members = {"a": good, "cut.so": library()[:-100], "b": good + b"mark", "c": good}
    found = outcomes(b.zipped(members, zipfile.ZIP_STORED).replace(b"mark", b"dent"))
    assert (found["a"], found["c"]) == (None, None)
    assert "truncated" in found["cut.so"]
    assert "CRC" in found["b"]
    found = outcomes(b.tarred({"a": good, "second": good, "c": good}).replace(b"second", b"damage"))
    assert [message is None for message in found.values()] == [True, False, True]


def test_nesting_is_limited():
    data = b.code_object()
    for _ in range(limits.MAX_DEPTH):
        data = b.zipped({"a": data})
    assert list(outcomes(data).values()) == [None]
    for deeper in (b.zipped({"a": data}), gzip.compress(data)):
        assert "nested over" in next(iter(outcomes(deeper).values()))


def test_fan_out_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "BASE_ITEMS", 500)
    data = b"leaf"
    for _ in range(8):
        data = b.zipped(dict.fromkeys("abcd", data))
    monkeypatch.setattr(limits, "BYTES_PER_ITEM", len(data))
    (message,) = outcomes(data).values()
    assert "over 501 items" in message


def test_total_size_is_limited_and_counts_entries_that_share_bytes(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RATIO", 0)
    monkeypatch.setattr(limits, "BASE_TOTAL_SIZE", 3 * len(pair()))
    found = outcomes(b.ccob(pair()) * 9)
    assert len(found) == 7
    assert "MiB in all" in found["3"]
    code = b.code_object()
    entry = struct.pack("<QQQ", 32 + 30 * 30, len(code), 6) + b"gfx900"
    with pytest.raises(Error, match="MiB in all"):
        outcomes(pair()[:24] + struct.pack("<Q", 30) + entry * 30 + code)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_bombs_are_refused_under_a_memory_cap(tmp_path):
    zeros = zstandard.compress(bytes(16 << 20)) * 4096  # 64 GiB
    bomb = zstandard.compress(pair()) + zeros
    bombs = {
        "honest": b.ccob(b"", packed=bomb, size=len(pair()) + (64 << 30)),
        "lying": b.ccob(b"", packed=bomb, size=1 << 20),
        "sizeless": zstandard.compress(b.tarred({"a": b"a"})) + zeros[: len(zeros) // 8],
    }
    script = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
import gfxflow.binary.containers.walk
for path in sys.argv[1:]:
    try:
        list(gfxflow.binary.containers.walk.walk(path))
    except gfxflow.Error as error:
        print(error)
"""
    for name, data in bombs.items():
        (tmp_path / name).write_bytes(data)
    printed = subprocess.check_output(
        [sys.executable, "-c", script, *bombs], cwd=tmp_path, text=True
    )
    assert [line.partition(" it unpacks to ")[0] for line in printed.splitlines()] == [
        f"{name}:" for name in bombs
    ]


def mutated(data, rng):
    data = bytearray(data)
    busy = [n for n, byte in enumerate(data) if byte]
    for _ in range(rng.choice((1, 1, 2, 6))):
        at = rng.choice(busy[:200] if rng.random() < 0.3 else busy) + rng.choice((0, 0, 1, 4, 7))
        edge = rng.choice((0, 1, 0x7F, 0xFF, 2**31, 2**32 - 1, 2**63, 2**64 - 1, len(data)))
        word = edge.to_bytes(8, "little")[: rng.choice((1, 2, 4, 8))]
        new = word if rng.random() < 0.5 else rng.randbytes(1)
        data[at : at + len(new)] = new
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def use_everything(data):
    for entry in walk(data):
        try:
            image = entry.image()
            _ = image.code_sections, image.kernels, image.faults, image.opaque, image.imports
        except Error as error:
            assert str(error).startswith(entry.source) and str(error).isprintable()


def fuzz(data, seed, rounds):
    rng = random.Random(seed)
    for _ in range(rounds):
        try:
            use_everything(mutated(data, rng))
        except Error as error:
            assert str(error).startswith("<bytes>") and str(error).isprintable()


@pytest.mark.filterwarnings("ignore::gfxflow.binary.containers.entry.InputWarning")
@pytest.mark.parametrize("name", sorted(set(CONTAINERS) - {"elf", "run"}))
def test_fuzzed_containers(name):
    fuzz(built(name), name, 60)


def test_fuzzed_split_host():
    fuzz(b.tarred(split_tree()), 0, 100)


@pytest.mark.parametrize("link", [True, False])
def test_fuzzed_code_objects(link):
    metadata = b.note({"amdhsa.kernels": [{".name": "k", ".symbol": "k.kd"}]})
    fuzz(assemble(LINKED_TEXT + metadata, "gfx900", link=link), link, 1000)
