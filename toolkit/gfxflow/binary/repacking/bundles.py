"""An offload bundle with other entries, in the form that it had."""

import hashlib
import struct
from collections.abc import Iterator, Mapping

from gfxflow.binary.blobs import InMemory
from gfxflow.binary.containers import bundles
from gfxflow.binary.elf.growing import PAGE
from gfxflow.binary.records import NOT_ZERO, Buffer
from gfxflow.errors import UnsupportedError

_ZSTD_WINDOW_BITS = 27  # the most that a decoder takes without being asked to


def spans(run: memoryview) -> Iterator[tuple[int, int]]:
    """Yield the offset and the size of each bundle in a run of them."""
    offset = 0
    while found := NOT_ZERO.search(run, offset):
        size = bundles.measure(InMemory(run[found.start() :]))[0]
        yield found.start(), size
        offset = found.start() + size


def joined(parts: list[Buffer]) -> tuple[bytearray, list[int]]:
    """Return a run of bundles, each on a page of its own, and their offsets."""
    run, offsets = bytearray(), []
    for part in parts:
        run += bytes(-len(run) % PAGE)
        offsets.append(len(run))
        run += part
    return run, offsets


def with_entries(bundle: memoryview, entries: Mapping[int, bytes]) -> bytes:
    """``entries`` are by their position among those that hold a device's code."""
    if bundle[:4] == bundles.OFFLOAD_MAGIC:
        raise UnsupportedError("an offload binary cannot be written")
    if bundle[:4] != bundles.COMPRESSED_MAGIC:
        return _plain(bundle, entries)
    content = _plain(bundles.compressed_bundle(InMemory(bundle))[1].read(), entries)
    version, method = struct.unpack_from("<HH", bundle, 4)
    packed, layout = _packed(content, method), bundles.COMPRESSED_HEADERS[version]
    sizes = [struct.calcsize(layout) + len(packed)] * (version > 1) + [len(content)]
    digest = hashlib.md5(content, usedforsecurity=False).digest()
    try:
        return bytes(bundle[:8]) + struct.pack(layout, *sizes, digest)[8:] + packed
    except struct.error:
        raise UnsupportedError(f"the bundle would be too large for version {version}") from None


def _packed(content: bytes, method: int) -> bytes:
    import zlib

    import zstandard

    if not method:
        return zlib.compress(content)
    # The entries of a bundle are much alike, and far apart.
    settings = zstandard.ZstdCompressionParameters.from_level(
        3, source_size=len(content), window_log=_ZSTD_WINDOW_BITS, enable_ldm=True
    )
    return zstandard.ZstdCompressor(compression_params=settings).compress(content)


def _plain(bundle: memoryview, entries: Mapping[int, bytes]) -> bytes:
    position = len(bundles.BUNDLE_MAGIC) + 8
    rows, devices = [], 0
    for _ in range(int.from_bytes(bundle[position - 8 : position], "little")):
        offset, size, id_size = struct.unpack_from(bundles.ENTRY_HEADER, bundle, position)
        name = position + struct.calcsize(bundles.ENTRY_HEADER)
        data: Buffer = bundle[offset : offset + size]
        if size and not bytes(bundle[name : name + id_size]).startswith(b"host-"):
            data, devices = entries.get(devices, data), devices + 1
        rows.append((offset, position, data))
        position = name + id_size
    alignment = min(PAGE, *(offset & -offset or PAGE for offset, _, _ in rows))
    made = bytearray(bundle[:position])
    for _, header, data in sorted(rows, key=lambda row: row[:2]):
        made += bytes(-len(made) % alignment)
        struct.pack_into("<QQ", made, header, len(made), len(data))
        made += data
    return bytes(made)
