"""Clang's offload bundles, plain and compressed, and offload binaries.

They come in runs: a linker joins one for each translation unit, with zeros between them.
"""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count

from gfxflow.binary import compression
from gfxflow.binary.blobs import Blob, Packed, check_unpacked_size
from gfxflow.binary.containers.parts import Part, attempt, device_part
from gfxflow.binary.limits import BudgetError
from gfxflow.binary.records import NOT_ZERO, check_span, fields, span, text
from gfxflow.errors import Error, FormatError, UnsupportedError

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
OFFLOAD_MAGIC = b"\x10\xff\x10\xad"
MAGICS = (BUNDLE_MAGIC, COMPRESSED_MAGIC, OFFLOAD_MAGIC)
MAX_ID_SIZE = 4096
MAX_STRINGS = 256

COMPRESSED_HEADERS = {1: "<8xI8s", 2: "<8xII8s", 3: "<8xQQ8s"}
_CODECS = {0: compression.zlib_stream, 1: compression.zstd}
ENTRY_HEADER = "<QQQ"
_OFFLOAD_HEADER = "<4xIQQQ"
_OFFLOAD_ENTRY = "<8xQQQQ"
_NEXT_MAGIC = re.compile(BUNDLE_MAGIC + rb"|CCOB[\1-\3]\0[\0\1]\0|\x10\xff\x10\xad[\1\2]\0\0\0")

Lister = Callable[[], Iterable[Part]]


def bare_parts(blob: Blob) -> Iterable[Part]:
    """A file that is one bundle has that bundle's entries; one with several numbers them."""
    run = list(numbered_parts(blob, count()))
    if len(run) != 1:
        return run
    if isinstance(only := run[0].content, Error):
        raise only
    assert callable(only)
    return only()


def numbered_parts(blob: Blob, numbers: Iterator[int]) -> Iterator[Part]:
    data, offset = blob.read(), 0
    while found := NOT_ZERO.search(data, offset):
        start = found.start()
        blob.budget.spend(items=1)
        content: Lister | Error
        try:
            size, content = measure(blob.slice(start, len(data) - start, "a bundle"))
            offset = start + size
        except BudgetError:
            raise
        except Error as error:
            # Only after damage is the next bundle looked for: a magic can occur in a payload.
            following = _NEXT_MAGIC.search(data, start + 1)
            content, offset = error, following.start() if following else len(data)
        yield Part(str(next(numbers)), content)


def measure(rest: Blob) -> tuple[int, Lister]:
    """The size of the bundle that `rest` starts with, and a function that lists it."""
    head = rest.head()
    if head.startswith(COMPRESSED_MAGIC):
        size, unpacked = compressed_bundle(rest)
        return size, partial(_unpacked_parts, unpacked)
    if head.startswith(OFFLOAD_MAGIC):
        size = fields(_OFFLOAD_HEADER, head, 0, "the offload binary's header")[1]
        if size < struct.calcsize(_OFFLOAD_HEADER):
            raise FormatError(f"the offload binary's size, {size}, is less than its header's")
        return size, partial(_offload_parts, rest.slice(0, size, "the offload binary"))
    if head.startswith(BUNDLE_MAGIC):
        size, parts = _bundle(rest)
        if any(isinstance(part.content, Error) for part in parts):
            following = _NEXT_MAGIC.search(rest.read(), size)
            size = following.start() if following else rest.size
        return size, lambda: parts
    raise FormatError(f"expected an offload bundle, found the bytes {head[:8].hex(' ')}")


def _bundle(blob: Blob) -> tuple[int, list[Part]]:
    """Where the bundle's furthest sound entry ends, and its entries but for the host's."""
    data, header_size = blob.read(), struct.calcsize(ENTRY_HEADER)
    (entries,) = fields("<Q", data, len(BUNDLE_MAGIC), "the bundle's header")
    position, end, parts = len(BUNDLE_MAGIC) + 8, 0, []
    check_span(position, entries * header_size, len(data), f"the table of {entries} entries")
    for index in range(entries):
        blob.budget.spend(items=1)
        offset, size, id_size = fields(ENTRY_HEADER, data, position, f"entry {index}")
        if not 0 < id_size <= MAX_ID_SIZE:
            raise FormatError(f"the ID of entry {index} has {id_size} bytes")
        offload_id = text(span(data, position + header_size, id_size, f"the ID of entry {index}"))
        position += header_size + id_size
        content = attempt(blob.slice, offset, size, "the entry")
        if isinstance(content, Blob):
            end = max(end, offset + size)
        if size and not offload_id.startswith("host-"):
            parts.append(device_part(offload_id, content))
    return max(end, position), parts


def compressed_bundle(rest: Blob) -> tuple[int, Blob]:
    data = rest.read()
    version, method = fields("<4xHH", data, 0, "the compressed bundle's header")
    if version not in COMPRESSED_HEADERS:
        raise UnsupportedError(f"compressed bundle version {version} is not supported, only 1 to 3")
    if method not in _CODECS:
        raise UnsupportedError(f"compression method {method} is neither zlib (0) nor zstd (1)")
    layout, codec = COMPRESSED_HEADERS[version], _CODECS[method]
    *total, unpacked_size, digest = fields(layout, data, 0, "the compressed bundle's header")
    start = struct.calcsize(layout)
    if total:
        size = total[0] - start
    elif codec is compression.zstd:
        size = compression.zstd_frame_size(data[start:])
    else:
        check_unpacked_size(unpacked_size, len(data))
        rest.budget.spend(size=unpacked_size // 8)  # bounds this pass, which keeps nothing
        size = compression.zlib_stream_size(data[start:], unpacked_size)
    if size < 0:
        raise FormatError(f"the compressed bundle's size, {total[0]}, is less than its header's")
    packed = rest.slice(start, size, "the compressed bundle")
    return start + size, Packed(packed, codec, unpacked_size, partial(_check_md5, digest))


def _check_md5(expected: bytes, data: memoryview) -> str | None:
    import hashlib

    if hashlib.md5(data, usedforsecurity=False).digest().startswith(expected):
        return None
    return "the compressed bundle's content does not match the MD5 hash in its header"


def _unpacked_parts(unpacked: Blob) -> list[Part]:
    if not unpacked.head().startswith(BUNDLE_MAGIC):
        raise FormatError("the compressed bundle does not unpack to a bundle")
    return _bundle(unpacked)[1]


def _offload_parts(blob: Blob) -> Iterator[Part]:
    data, entry_size = blob.read(), struct.calcsize(_OFFLOAD_ENTRY)
    version, _, table, entries = fields(_OFFLOAD_HEADER, data, 0, "the offload binary's header")
    if version not in (1, 2):
        raise UnsupportedError(f"offload binary version {version} is not supported, only 1 and 2")
    entries = 1 if version == 1 else entries  # version 1 has the entry's size there
    rows = span(data, table, entries * entry_size, "the offload binary's entry table")
    for index, row in enumerate(struct.iter_unpack(_OFFLOAD_ENTRY, rows)):
        strings_offset, string_count, offset, size = row
        blob.budget.spend(items=min(string_count, MAX_STRINGS))
        try:
            strings = _offload_strings(data, strings_offset, string_count, version)
        except FormatError as error:
            yield Part(f"entry{index}", error)
            continue
        if size:
            offload_id = f"{strings.get('triple', '')}-{strings.get('arch', '')}"
            yield device_part(offload_id, attempt(blob.slice, offset, size, "the image"))


def _offload_strings(data: memoryview, offset: int, strings: int, version: int) -> dict[str, str]:
    if strings > MAX_STRINGS:
        raise FormatError(f"the entry has {strings} strings; the limit is {MAX_STRINGS}")
    layout = "<QQ" if version == 1 else "<QQQ"
    table = span(data, offset, strings * struct.calcsize(layout), "the entry's string table")

    def string(start: int, size: int | None = None) -> str:
        check_span(start, size or 0, len(data), "a string")
        return text(bytes(data[start:][:size][:MAX_ID_SIZE]).partition(b"\0")[0])

    return {string(key): string(*value) for key, *value in struct.iter_unpack(layout, table)}
