"""Decompressors that give their output in pieces of a bounded size."""

import io
from collections.abc import Callable, Iterator
from typing import Any

from zlib_ng import zlib_ng  # twice as fast as zlib

from gfxflow.binary.records import Buffer, fields
from gfxflow.errors import FormatError

# Takes the packed bytes and the most to give at a time.
Codec = Callable[[memoryview, int], Iterator[Buffer]]

_ZlibError: Any = zlib_ng.error  # its stub does not say that it is an exception

PIECE = 1 << 20
_ZSTD_MAX_WINDOW = 1 << 31  # clang's bundler uses long-distance matching
_ZSTD_RLE_BLOCK = 1


class Reader(io.RawIOBase):
    """A buffer as a file, without the copy that `io.BytesIO` makes."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the data")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        piece = self._data[self._position :][: size if size is not None and size >= 0 else None]
        self._position += len(piece)
        return bytes(piece)


def stored(data: memoryview, piece: int) -> Iterator[Buffer]:
    return (data[start : start + piece] for start in range(0, len(data), piece))


def deflate(data: memoryview, piece: int) -> Iterator[Buffer]:
    return (output for output, _ in _inflate(data, piece, -zlib_ng.MAX_WBITS))


def zlib_stream(data: memoryview, piece: int) -> Iterator[Buffer]:
    return (output for output, _ in _inflate(data, piece, zlib_ng.MAX_WBITS))


def gzip(data: memoryview, piece: int) -> Iterator[Buffer]:
    import zlib
    from gzip import GzipFile

    return _drain(GzipFile(fileobj=Reader(data)), piece, zlib.error)


def bzip2(data: memoryview, piece: int) -> Iterator[Buffer]:
    import bz2

    return _drain(bz2.BZ2File(Reader(data)), piece, ValueError)


def xz(data: memoryview, piece: int) -> Iterator[Buffer]:
    import lzma

    stream: Any = Reader(data)
    return _drain(lzma.LZMAFile(stream), piece, lzma.LZMAError)


def zip_lzma(data: memoryview, piece: int) -> Iterator[Buffer]:
    """Zip's LZMA: the `.lzma` format with a prefix, and without the size."""
    properties = fields("<4x5s", data, 0, "the LZMA header")[0]
    return xz(memoryview(properties + b"\xff" * 8 + data[9:]), piece)


def zstd(data: memoryview, piece: int) -> Iterator[Buffer]:
    import zstandard

    decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_MAX_WINDOW)
    reader = decompressor.stream_reader(data, read_across_frames=True)
    return _drain(reader, piece, zstandard.ZstdError)


def zlib_stream_size(data: memoryview, unpacked_size: int) -> int:
    """How many bytes the zlib stream at the start of `data` takes."""
    used = 0
    for output, position in _inflate(data, PIECE, zlib_ng.MAX_WBITS):
        used, unpacked_size = position, unpacked_size - len(output)
        if unpacked_size < 0:
            raise FormatError("it unpacks to more than its header says")
    return used


def zstd_content_size(data: memoryview) -> int | None:
    """What the zstd frame at the start of `data` unpacks to, if its header says."""
    import zstandard

    try:
        size = zstandard.get_frame_parameters(data).content_size
    except zstandard.ZstdError as error:
        raise _damaged(error) from None
    return None if size == zstandard.CONTENTSIZE_UNKNOWN else size


def zstd_frame_size(data: memoryview) -> int:
    """How many bytes the zstd frame at the start of `data` takes, from its blocks' headers."""
    import zstandard

    try:
        end = zstandard.frame_header_size(data)
        checksum = 4 * zstandard.get_frame_parameters(data).has_checksum
    except zstandard.ZstdError as error:
        raise _damaged(error) from None
    last = False
    while not last:
        header = int.from_bytes(fields("3s", data, end, "the zstd frame")[0], "little")
        if header == 0:
            raise FormatError("the zstd frame is truncated: zeros follow its last block")
        last = bool(header & 1)
        end += 3 + (1 if header >> 1 & 3 == _ZSTD_RLE_BLOCK else header >> 3)
    return end + checksum


def _inflate(data: memoryview, piece: int, window_bits: int) -> Iterator[tuple[bytes, int]]:
    """Each piece of output, with how much of the input is used by then."""
    inflater = zlib_ng.decompressobj(window_bits)
    used, step = 0, min(2 * piece, 1 << 17)
    while not inflater.eof:
        given = data[used : used + step]
        try:
            output = inflater.decompress(given, piece)
        except _ZlibError as error:
            raise _damaged(error) from None
        used += len(given) - len(inflater.unused_data if inflater.eof else inflater.unconsumed_tail)
        if not (given or output or inflater.eof):
            raise FormatError("the compressed data is truncated")
        yield output, used


def _drain(stream: Any, piece: int, failure: type[Exception]) -> Iterator[bytes]:
    try:
        while output := stream.read(piece):
            yield output
    except EOFError:
        raise FormatError("the compressed data is truncated") from None
    except (OSError, failure) as error:
        raise _damaged(error) from None


def _damaged(error: Exception) -> FormatError:
    return FormatError(f"the compressed data is damaged ({error})")
