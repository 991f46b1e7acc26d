"""Writers of each container, made from the formats and sharing no code with the readers."""

import hashlib
import io
import struct
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from functools import cache
from pathlib import Path

import msgpack
import zstandard

from gfxflow.binary.assembler import assemble, zig

HOST_ID = "host-x86_64-unknown-linux-gnu-"


def kernel_text(name="k", body="s_endpgm", directives="", vgprs=8, sgprs=16, target="gfx900"):
    unified = target.startswith(("gfx90a", "gfx94", "gfx95", "gfx9-4"))
    accum = ".amdhsa_accum_offset 4" if unified and "accum" not in directives else ""
    return f"""
.text
.globl {name}
.protected {name}
.p2align 8
.type {name},@function
{name}:
{body}
.rodata
.p2align 6
.amdhsa_kernel {name}
.amdhsa_next_free_vgpr {vgprs}
.amdhsa_next_free_sgpr {sgprs}
{accum}
{directives}
.end_amdhsa_kernel
"""


@cache
def code_object(target="gfx900", name="k"):
    return assemble(kernel_text(name, target=target), target)


def note(content):
    """Assembly for a metadata note that holds a map, or the given bytes."""
    raw = content if isinstance(content, bytes) else msgpack.packb(content)
    return f"""
.section .note,"a",@note
.p2align 2
.long 7, {len(raw)}, 32
.asciz "AMDGPU"
.p2align 2
.byte {",".join(map(str, raw))}
.p2align 2
"""


def run_zig(files, *commands):
    """Write the files, run each of zig's tools in turn, and return the file `out`."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        for command in commands:
            subprocess.run([zig(), *command.split()], cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def bundle(entries):
    """`entries` maps a target or a whole ID to its bytes."""
    ids = [f"hipv4-amdgcn-amd-amdhsa--{n}" if n.startswith("gfx") else n for n in entries]
    items = [(HOST_ID, b""), *zip(ids, entries.values(), strict=True)]
    start = 32 + sum(24 + len(name) for name, _ in items)
    table, payload = b"", b""
    for name, data in items:
        payload += bytes(-(start + len(payload)) % 16)
        table += struct.pack("<QQQ", start + len(payload), len(data), len(name)) + name.encode()
        payload += data
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(items)) + table + payload


def ccob(content, version=3, method="zstd", *, packed=None, size=None, digest=None):
    if packed is None:
        packed = zstandard.compress(content) if method == "zstd" else zlib.compress(content)
    size = len(content) if size is None else size
    sizes = {
        1: lambda: struct.pack("<I", size),
        2: lambda: struct.pack("<II", 24 + len(packed), size),
        3: lambda: struct.pack("<QQ", 32 + len(packed), size),
    }[version]()
    header = b"CCOB" + struct.pack("<HH", version, method == "zstd")
    return header + sizes + (digest or hashlib.md5(content).digest()[:8]) + packed


def offload_binary(images, version=1):
    """`images` maps a target to its bytes. Version 1 holds one."""
    record = 16 if version == 1 else 24
    start = 32 + len(images) * (40 + 2 * record)
    entries = records = heap = b""
    for target, image in images.items():
        strings_at = 32 + 40 * len(images) + len(records)
        for key, value in ((b"triple", b"amdgcn-amd-amdhsa"), (b"arch", target.encode())):
            at = start + len(heap)
            records += struct.pack("<QQQ", at, at + len(key) + 1, len(value))[:record]
            heap += key + b"\0" + value + b"\0"
        heap += bytes(-len(heap) % 8)
        entries += struct.pack("<HHIQQQQ", 1, 3, 0, strings_at, 2, start + len(heap), len(image))
        heap += image + bytes(-len(image) % 8)
    count = 40 if version == 1 else len(images)
    header = struct.pack("<4sIQQQ", b"\x10\xff\x10\xad", version, start + len(heap), 32, count)
    return header + entries + records + heap


def kpack(hosts, scheme="zstd-per-kernel"):
    """`hosts` maps `path#n` to a map from target to bytes."""
    objects = [data for targets in hosts.values() for data in targets.values()]
    ordinals = iter(range(len(objects)))
    toc = {h: {t: {"ordinal": next(ordinals)} for t in targets} for h, targets in hosts.items()}
    index = {"toc": toc, "compression_scheme": scheme}
    if scheme == "none":
        body, index["blobs"] = b"", []
        for data in objects:
            index["blobs"].append({"offset": 16 + len(body), "size": len(data)})
            body += data
    else:
        frames = map(zstandard.compress, objects)
        body = struct.pack("<I", len(objects))
        body += b"".join(struct.pack("<I", len(frame)) + frame for frame in frames)
        index["zstd_offset"] = 16
    return b"KPAK" + struct.pack("<IQ", 1, 16 + len(body)) + body + msgpack.packb(index)


def host(sections, kind="so"):
    """A host that clang and lld built: `so`, `o`, `dll` or `obj`. None makes a section NOBITS."""
    windows = kind in ("dll", "obj")
    text, files = ".text\nret\n", {}
    for n, (name, data) in enumerate(sections.items()):
        flags = '"dr"' if windows else '"a",@nobits' if data is None else '"a"'
        content = ".zero 64" if data is None else f'.incbin "{n}"'
        text += f'.section "{name}",{flags}\n{content}\n'
        files[str(n)] = data or b""
    triple = "x86_64-pc-windows-msvc" if windows else "x86_64-linux-gnu"
    link = {
        "so": ["ld.lld -shared a.o -o out"],
        "dll": ["lld-link /dll /noentry /nodefaultlib /out:out a.o"],
    }.get(kind, [])
    compile_ = f"clang -target {triple} -c a.s -o {'a.o' if link else 'out'}"
    return run_zig({**files, "a.s": text}, compile_, *link)


def kpack_host(name, *paths):
    reference = msgpack.packb({"kernel_name": name, "kpack_search_paths": paths})
    return host({".hip_fatbin": None, ".rocm_kpack_ref": reference})


def zipped(members, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return stream.getvalue()


def tarred(members, tar_format=tarfile.GNU_FORMAT):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tar_format) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def archived(members, ar_format="gnu"):
    return run_zig(members, f"ar --format={ar_format} rcSD out {' '.join(members)}")
