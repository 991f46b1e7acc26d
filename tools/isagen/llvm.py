"""Builds the C++ probe and talks to it. It runs as a child process, since LLVM can crash."""

import functools
import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

LLVM_MAJOR = "22"
WINDOW = 28  # bytes offered per question: the longest instruction and a literal
SET_VGPR_MSB = 0xBF860000
SOURCE = Path(__file__).with_name("probe.cpp")
BUILD = Path(__file__).parents[2] / "build"


class OperandInfo(NamedTuple):
    type: int
    register_class: str
    bits: int
    tied_to: int
    bank: int


class Opcode(NamedTuple):
    """LLVM's description of one real opcode."""

    name: str
    pseudo: str
    format_flags: int
    definitions: int
    flags: tuple[str, ...]
    operands: tuple[OperandInfo, ...]
    implicit_reads: tuple[str, ...]
    implicit_writes: tuple[str, ...]
    sample: int


class Answer(NamedTuple):
    """LLVM's reading of one encoding."""

    size: int
    opcode: int
    operands: str  # register names and integers, separated by spaces
    text: str


@functools.cache
def llvm_config() -> str:
    """Find llvm-config of the LLVM that the tables follow: $LLVM_CONFIG, or on the PATH."""
    names = [os.environ.get("LLVM_CONFIG", ""), f"llvm-config-{LLVM_MAJOR}", "llvm-config"]
    for path in filter(None, map(shutil.which, names)):
        if subprocess.check_output([path, "--version"], text=True).startswith(f"{LLVM_MAJOR}."):
            return path
    raise SystemExit(
        f"LLVM {LLVM_MAJOR} not found: install llvm-{LLVM_MAJOR}-dev (Debian) or "
        "llvmdev (conda-forge), or set LLVM_CONFIG"
    )


def configuration(*options: str) -> list[str]:
    return subprocess.check_output([llvm_config(), *options], text=True).split()


@functools.cache
def executable() -> Path:
    """Return the probe, compiling it when its source or LLVM has changed."""
    identity = SOURCE.read_bytes() + " ".join(configuration("--version", "--libdir")).encode()
    path = BUILD / f"probe-{hashlib.sha256(identity).hexdigest()[:12]}"
    if not path.exists():
        BUILD.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        parts = ["amdgpudisassembler", "amdgpudesc", "amdgpuinfo", "amdgpuutils"]
        command = [os.environ.get("CXX", "c++"), "-O1", str(SOURCE), "-o", str(partial)]
        command += configuration("--cxxflags")
        command += configuration("--link-static", "--ldflags", "--libs", *parts)
        command += ["-Wl,--gc-sections", "-lpthread", "-ldl"]
        subprocess.run(command, check=True)
        partial.replace(path)
    return path


def features(processor: str, wave_size: int) -> str:
    """Return the --mattr under which LLVM is the oracle for a processor."""
    if processor.startswith(("gfx8", "gfx9")):
        return ""
    true16 = "" if processor.startswith("gfx10") else ",+real-true16"
    return f"+wavefrontsize{wave_size}{true16}"


class Probe:
    """LLVM's disassembler for one processor and wave size. Encodings are little-endian ints."""

    def __init__(self, processor: str, wave_size: int) -> None:
        self.processor, self.wave_size = processor, wave_size
        self._child = subprocess.Popen(
            [executable(), processor, features(processor, wave_size)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="latin-1",
        )

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, *_: object) -> None:
        self._child.communicate()

    def _ask(self, command: str, encodings: Iterable[int]) -> list[str]:
        size = WINDOW + 4 * (command == "banked")
        lines = [bits.to_bytes(size, "little").hex() for bits in encodings]
        self._child.stdin.write("\n".join([f"{command} {len(lines)}", *lines, ""]))
        self._child.stdin.flush()
        return self._read(len(lines))

    def _read(self, count: int) -> list[str]:
        read = self._child.stdout.readline
        lines = [read() for _ in range(count)]
        if lines and not lines[-1]:
            raise RuntimeError(f"the probe for {self.processor} died")
        return lines

    def decode(self, encodings: Iterable[int], banks: int = 0) -> list[Answer | None]:
        """Decode each encoding, after ``s_set_vgpr_msb banks``; None if LLVM rejects or crashes."""
        if banks:
            encodings = (bits << 32 | SET_VGPR_MSB | banks for bits in encodings)
        answers: list[Answer | None] = []
        for line in self._ask("banked" if banks else "decode", encodings):
            if len(line) == 2:
                answers.append(None)
            else:
                size, opcode, operands, text = line[:-1].split("\t", 3)
                answers.append(Answer(int(size), int(opcode), operands, text))
        return answers

    def free_bits(self, encodings: Iterable[int]) -> list[int]:
        """Return for each valid encoding the mask of bits whose flip keeps its opcode."""
        return [int(line[-2::-1], 2) for line in self._ask("flips", encodings)]

    def opcodes(self) -> dict[int, Opcode]:
        """Describe every real opcode, of all processors."""
        self._ask("opcodes", [])
        found = {}
        for line in self._read(int(self._read(1)[0])):
            number, name, pseudo, formats, defs, flags, operands, *implicit, sample = line.split(
                "\t"
            )
            found[int(number)] = Opcode(
                name,
                pseudo,
                int(formats),
                int(defs),
                tuple(flags.split()),
                _operands(operands),
                *(tuple(names.split()) for names in implicit),
                int.from_bytes(bytes.fromhex(sample), "little"),
            )
        return found


@functools.cache
def _operands(text: str) -> tuple[OperandInfo, ...]:
    rows = (operand.split(",") for operand in text.split())
    return tuple(OperandInfo(int(t), name, *map(int, rest)) for t, name, *rest in rows)
