"""kpack archives, which hold the device code that was split off from ROCm's libraries."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from gfxflow.binary import compression
from gfxflow.binary.blobs import Blob, Packed
from gfxflow.binary.containers.parts import Part, attempt, device_part
from gfxflow.binary.elf.metadata import unpack_map
from gfxflow.binary.records import Buffer, check_span, fields
from gfxflow.errors import FormatError, UnsupportedError

MAGIC = b"KPAK"
ANY_TARGET = "@GFXARCH@"
MAX_SEARCH_PATHS = 256
MAX_WILDCARDS = 3


class KpackReference(NamedTuple):
    """What a host says about where its code went. The paths are relative to the host."""

    kernel_name: str
    search_paths: tuple[str, ...]

    def bundle_number(self, key: str) -> str | None:
        """For a key of an archive's table that is this host's, the number after its `#`."""
        match = re.fullmatch(re.escape(self.kernel_name) + r"(?:#([0-9]{1,9}))?", key)
        return (match[1] or "0") if match else None


def read_reference(data: Buffer) -> KpackReference:
    found = unpack_map(data, "the kpack reference")
    name, paths = found.get("kernel_name"), found.get("kpack_search_paths")
    if not (isinstance(name, str) and isinstance(paths, list)):
        raise FormatError("the kpack reference lacks kernel_name or kpack_search_paths")
    if len(paths) > MAX_SEARCH_PATHS or not all(isinstance(path, str) for path in paths):
        raise FormatError(f"kpack_search_paths is not a list of at most {MAX_SEARCH_PATHS} paths")
    return KpackReference(name, tuple(paths))


def parts(blob: Blob) -> Iterator[Part]:
    """A part for each bundle of each host, whose own parts are its targets."""
    data = blob.read()
    version, offset = fields("<4xIQ", data, 0, "the kpack header")
    if version != 1:
        raise UnsupportedError(f"kpack version {version} is not supported, only 1")
    check_span(offset, 1, len(data), "the kpack index")
    index = unpack_map(data[offset:], "the kpack index")
    scheme = index.get("compression_scheme", "none")
    if scheme == "none":
        fetch = partial(_plain, blob, index)
    elif scheme == "zstd-per-kernel":
        fetch = partial(_compressed, blob, _frames(data, _get(index, "zstd_offset", int)))
    else:
        name = scheme if isinstance(scheme, str) else "that is not a string"
        raise UnsupportedError(f"the kpack compression scheme {name} is not supported")
    for host, targets in _get(index, "toc", dict).items():
        yield Part(str(host), partial(_targets, targets, fetch))


def _targets(targets: Any, fetch: Callable[[Any], Blob]) -> Iterator[Part]:
    if not isinstance(targets, dict):
        raise FormatError("its entry in the kpack index is not a map")
    for target, record in targets.items():
        yield device_part(str(target), attempt(fetch, record))


def _plain(blob: Blob, index: dict[Any, Any], record: Any) -> Blob:
    place = _by_ordinal(_get(index, "blobs", list), record)
    return blob.slice(_get(place, "offset", int), _get(place, "size", int), "the code object")


def _compressed(blob: Blob, frames: list[tuple[int, int]], record: Any) -> Blob:
    offset, size = _by_ordinal(frames, record)
    frame = blob.slice(offset, size, "the compressed code object")
    return Packed(frame, compression.zstd, compression.zstd_content_size(frame.read()))


def _frames(data: memoryview, offset: int) -> list[tuple[int, int]]:
    """(offset, size) of the frames, as far as the file reaches."""
    (count,) = fields("<I", data, offset, "the kpack frame count")
    frames: list[tuple[int, int]] = []
    offset += 4
    while len(frames) < count and offset + 4 <= len(data):
        (size,) = fields("<I", data, offset, "a frame's length")
        frames.append((offset + 4, size))
        offset += 4 + size
    return frames


def _by_ordinal(items: list[Any], record: Any) -> Any:
    ordinal = _get(record, "ordinal", int)
    if not 0 <= ordinal < len(items):
        raise FormatError(f"its ordinal is {ordinal}, but the kpack holds {len(items)} objects")
    return items[ordinal]


def _get(record: Any, key: str, kind: type) -> Any:
    if not (isinstance(record, dict) and isinstance(record.get(key), kind)):
        raise FormatError(f"the kpack index lacks a valid {key}")
    return record[key]
