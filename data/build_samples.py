"""Build toolkit/gfxflow/samples/ from data/samples/, with the clang and lld in ziglang."""

import importlib.util
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "samples"
BUILT = SOURCES.parent.parent / "toolkit" / "gfxflow" / "samples"
ZIG = Path(importlib.util.find_spec("ziglang").origin).with_name("zig")
TARGETS = ("gfx942", "gfx1100", "gfx1250")
HIP = ["-x", "hip", "-target", "x86_64-linux-gnu", "--cuda-device-only", "--no-gpu-bundle-output"]
HIP += ["-nogpulib", "-nogpuinc", "-cuid=sample"]
REVERSED = ("--shuffle-sections=.text.*=-1",)


def zig(*arguments: str | Path) -> None:
    subprocess.run([ZIG, *arguments], check=True, cwd=SOURCES)


def build(source: str, target: str, *flags: str, link: tuple[str, ...] = ()) -> bytes:
    """Compile and link one HIP, LLVM IR or assembly file into a code object."""
    with tempfile.TemporaryDirectory() as scratch:
        assembly, unlinked, linked = (Path(scratch, name) for name in ("a.s", "a.o", "a.co"))
        device = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target}"]
        if source.endswith(".hip"):
            zig("clang", *HIP, f"--offload-arch={target}", *flags, "-S", source, "-o", assembly)
            zig("clang", *device, "-c", assembly, "-o", unlinked)
        else:
            libraries = ["-nogpulib"] if source.endswith(".ll") else []
            zig("clang", *device, *libraries, *flags, "-c", source, "-o", unlinked)
        zig("ld.lld", "-shared", *link, unlinked, "-o", linked)
        return linked.read_bytes()


def bundle(objects: dict[str, bytes]) -> bytes:
    """Pack one code object for each target as clang-offload-bundler does."""
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(objects))
    names = [f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in objects]
    start = len(header) + sum(24 + len(name) for name in names)
    body = b""
    for name, data in zip(names, objects.values(), strict=True):
        body += bytes(-(start + len(body)) % 64)
        header += struct.pack("<QQQ", start + len(body), len(data), len(name)) + name
        body += data
    return header + body


def samples() -> dict[str, bytes]:
    return {
        "tour": bundle({target: build("tour.hip", target, "-O2") for target in TARGETS}),
        "fallthrough": build("fallthrough.s", "gfx942"),
        "spilling": build("tour.hip", "gfx1100", "-O2", "-DMAX_VGPRS=24"),
        "bad-descriptor": build("bad_descriptor.s", "gfx1100"),
        "order-1": build("tour.hip", "gfx942", "-O2", "-ffunction-sections"),
        "order-2": build("tour.hip", "gfx942", "-O2", "-ffunction-sections", link=REVERSED),
        "bitop3-O0": build("bitop3.ll", "gfx950", "-O0"),
        "bitop3-O2": build("bitop3.ll", "gfx950", "-O2"),
    }


if __name__ == "__main__":
    for name, data in samples().items():
        (BUILT / f"{name}.hsaco").write_bytes(data)
        print(f"{name}: {len(data):,} bytes", file=sys.stderr)
