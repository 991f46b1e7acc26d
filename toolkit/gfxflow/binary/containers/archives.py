"""Archives of files: zip (wheels), tar, and ar (static libraries and Debian packages)."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from zlib_ng import zlib_ng

from gfxflow.binary import compression
from gfxflow.binary.blobs import Blob, Packed
from gfxflow.binary.containers.parts import Part, attempt, is_named_like_code
from gfxflow.binary.records import NOT_ZERO, align_up, fields, span, text
from gfxflow.errors import FormatError, UnsupportedError

if TYPE_CHECKING:
    from zipfile import ZipInfo

ZIP_MAGICS = (b"PK\3\4", b"PK\5\6")
AR_MAGIC, THIN_AR_MAGIC = b"!<arch>\n", b"!<thin>\n"
TAR_MAGIC, TAR_MAGIC_OFFSET = b"ustar", 257
MAX_NAME_SIZE = 4096

_ZIP_CODECS = {
    0: compression.stored,
    8: compression.deflate,
    12: compression.bzip2,
    14: compression.zip_lzma,
    93: compression.zstd,
}
_ZIP_ENCRYPTED = 1
_ZIP_LOCAL_HEADER_SIZE = 30
_TAR_BLOCK = 512
_AR_HEADER_SIZE = 60


def zip_parts(blob: Blob) -> Iterator[Part]:
    import zipfile

    data = blob.read()
    try:
        with zipfile.ZipFile(compression.Reader(data)) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError, OverflowError) as error:
        raise FormatError(f"the zip archive is truncated or damaged ({error})") from None
    if sum(m.compress_size for m in members if m.compress_size <= len(data)) > 2 * len(data):
        raise FormatError("the zip archive's members overlap, as in a zip bomb")
    for member in members:
        if member.file_size or is_named_like_code(member.filename):
            yield Part(member.filename, attempt(_zip_member, blob, data, member))


def _zip_member(blob: Blob, data: memoryview, member: "ZipInfo") -> Blob:
    if member.flag_bits & _ZIP_ENCRYPTED:
        raise UnsupportedError("the member is encrypted")
    if member.compress_type not in _ZIP_CODECS:
        raise UnsupportedError(f"zip compression method {member.compress_type} is not supported")
    magic, *sizes = fields("<4s22xHH", data, member.header_offset, "the member's header")
    if magic != ZIP_MAGICS[0]:
        raise FormatError(f"the member's header at {member.header_offset:#x} is damaged")
    start = member.header_offset + _ZIP_LOCAL_HEADER_SIZE + sum(sizes)
    packed = blob.slice(start, member.compress_size, "the member")
    codec = _ZIP_CODECS[member.compress_type]
    return Packed(packed, codec, member.file_size, partial(_check_crc, member.CRC))


def _check_crc(expected: int, data: memoryview) -> None:
    if zlib_ng.crc32(data) != expected:
        raise FormatError("the member is damaged: its CRC-32 does not match")


def tar_parts(blob: Blob) -> Iterator[Part]:
    """The regular files. After a damaged header, reading goes on at the next sound one."""
    import tarfile

    data, position = blob.read(), 0
    stream: Any = compression.Reader(data)
    damaged = False
    while NOT_ZERO.search(data, min(position, len(data))):
        blob.budget.spend(items=1)
        stream.seek(position)
        try:
            with tarfile.TarFile(fileobj=stream, errors="backslashreplace") as archive:
                member, following = archive.next(), archive.offset
        except (tarfile.TarError, OSError, ValueError, OverflowError, IndexError, RecursionError):
            member, following = None, position
        if member is None or following <= position:
            if any(data[position : position + _TAR_BLOCK]):
                yield Part(f"{position:#x}", FormatError("the tar header here is damaged"))
            position, damaged = _next_tar_header(data, position + _TAR_BLOCK), True
            continue
        name, position = member.name.removeprefix("./"), following
        damaged = member.isreg() and member.offset_data + member.size > len(data)
        if member.issparse():
            yield Part(name, UnsupportedError("sparse tar members are not supported"))
        elif member.isreg() and (member.size or is_named_like_code(name)):
            yield Part(name, attempt(blob.slice, member.offset_data, member.size, "the member"))
    if not damaged and position + _TAR_BLOCK > len(data):
        raise FormatError(f"the tar archive is truncated: it stops at {len(data):#x} with no end")


def _next_tar_header(data: memoryview, start: int) -> int:
    headers = (m.start() - TAR_MAGIC_OFFSET for m in re.finditer(TAR_MAGIC, data[start:]))
    return start + next((at for at in headers if at % _TAR_BLOCK == 0), len(data))


def ar_parts(blob: Blob) -> Iterator[Part]:
    """The members, under their GNU, BSD or Microsoft names."""
    data, position = blob.read(), len(AR_MAGIC)
    if data[:position] == THIN_AR_MAGIC:
        raise UnsupportedError("a thin archive holds only paths: open the files that it names")
    long_names = data[:0]
    while position < len(data):
        raw_name, size, end = fields("16s32x10s2s", data, position, "a member's header")
        if end != b"`\n" or not size.strip().isdigit():
            raise FormatError(f"the archive member's header at {position:#x} is damaged")
        name, start, size = raw_name.rstrip(), position + _AR_HEADER_SIZE, int(size)
        position = align_up(start + size, 2)
        if name == b"//":
            long_names = span(data, start, size, "the table of long names")
            continue
        if name.startswith(b"/") and name[1:].isdigit():
            name = re.split(rb"[\n\0]", long_names[int(name[1:]) :][:MAX_NAME_SIZE])[0] or name
        elif name.startswith(b"/"):
            continue  # a symbol index
        elif name.startswith(b"#1/") and name[3:].isdigit():
            length = int(name[3:])
            name = bytes(span(data, start, length, "a member's name")[:MAX_NAME_SIZE]).rstrip(b"\0")
            start, size = start + length, size - length
        yield Part(text(name).removesuffix("/"), attempt(blob.slice, start, size, "the member"))
