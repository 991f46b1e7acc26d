"""Small code objects of each outcome, and folders of them."""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import psutil

from gfxflow import samples
from gfxflow.binary.assembler import assemble
from tests.binary.builders import bundle, ccob, kernel_text, zipped

COMMAND = [sys.executable, "-m", "gfxflow"]

_BODIES = {
    "proven": "s_call_b64 s[4:5], helper\ns_endpgm\nhelper:\nv_mov_b32 v0, 1\ns_setpc_b64 s[4:5]",
    "assumed": "s_endpgm\n.globl f\n.protected f\n.type f,@function\nf:\ns_setpc_b64 s[30:31]",
    "unresolved": "s_setpc_b64 s[8:9]",
}


@cache
def built(outcome: str, kernel: str = "k", target: str = "gfx900") -> bytes:
    if outcome == "error":
        return built("proven", kernel, target)[:200]
    if outcome == "unsupported":
        return assemble(kernel_text(kernel, target="gfx700"), "gfx700")
    return assemble(kernel_text(kernel, _BODIES[outcome], target=target), target)


def variant(data: bytes, number: int) -> bytes:
    """The same program, with another hash."""
    return data + str(number).encode()


def tree(folder: Path, files: dict[str, bytes]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def mixed_files() -> dict[str, bytes]:
    """Every outcome, a repeated object, containers in containers, and files without GPU code."""
    library = bundle(
        {
            "gfx900": built("proven"),
            "gfx942": built("unresolved", target="gfx942"),
            "hip-spirv64-amd-amdhsa--amdgcnspirv": b"\x03\x02\x23\x07" + bytes(16),
        }
    )
    return {
        "README": b"no code here",
        "demo-1.0-py3-none-any.whl": zipped({"demo/lib.hsaco": ccob(library), "demo/x.py": b"1"}),
        "loose/assumed.co": built("assumed"),
        "loose/copy.co": built("proven"),
        "loose/empty": b"",
        "loose/old.co": built("unsupported"),
        "loose/truncated.co": built("error"),
        "samples/faulty.hsaco": samples.path("bad-descriptor").read_bytes(),
        "samples/tour.hsaco": samples.path("tour").read_bytes(),
    }


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir()) if path.is_file()}


def start(*arguments, seed=0, **options) -> subprocess.Popen:
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, "PYTHONHASHSEED": str(seed)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process: subprocess.Popen) -> tuple[str, str]:
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return out, err


def workers_of(pid: int | None = None) -> list[psutil.Process]:
    """The analysing processes below a process, by default this one."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            if "gfxflow.corpus.worker" in " ".join(child.cmdline()):
                found.append(child)
        except psutil.Error:
            continue
    return found


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value
