"""Code objects and bundles that lie in other data, with nothing to say where.

A magic alone proves little: a compiler or a runtime holds them all as strings. So the whole
header has to fit, and then damage behind it is reported like any other.
"""

import re
from collections.abc import Iterable, Iterator

from gfxflow.binary.blobs import Blob, Packed
from gfxflow.binary.containers import bundles
from gfxflow.binary.containers.parts import Part
from gfxflow.binary.elf import structures as elf
from gfxflow.binary.limits import MAX_DAMAGED_HEADERS, BudgetError
from gfxflow.binary.records import Buffer
from gfxflow.errors import Error, FormatError

_HEADER = re.compile(
    # ELF64 for an AMD GPU's ABI and machine, with a section table of the standard's sizes
    rb"\x7fELF\x02\x01\x01[\x40-\x42].{8}[\x01-\x03]\0\xe0\0\x01\0\0\0"
    rb".{16}(?!\0{8}).{12}\x40\0.{4}\x40\0"
    # a count, then an entry with an ID such as `host-`
    rb"|__CLANG_OFFLOAD_BUNDLE__(?!\0\0)..\0{6}.{18}\0{6}[a-z0-9]{1,16}-"
    # the sizes of each version, then the start of a zstd or zlib stream
    rb"|CCOB(?:\x01\0\x01\0.{12}|\x02\0\x01\0.{16}|\x03\0\x01\0.{24})\x28\xb5\x2f\xfd"
    rb"|CCOB(?:\x01\0\0\0.{12}|\x02\0\0\0.{16}|\x03\0\0\0.{24})\x78[\x01\x5e\x9c\xda]"
    # a size, then where the entries start
    rb"|\x10\xff\x10\xad[\x01\x02]\0\0\0.{5}\0{3}[\x20-\xff]\0{7}",
    re.DOTALL,
)
_MAGICS = [magic[:4] for magic in (elf.MAGIC, *bundles.MAGICS)]
_LONGEST_HEADER = 80
_WINDOW = 1 << 18  # stays in the processor's cache for all the passes over it
_SIEVE_FROM_SIZE = 1 << 14


def parts(blob: Blob, spans: Iterable[tuple[int, int]] | None = None) -> Iterator[Part]:
    """What starts in the ascending (start, stop) spans, or anywhere, named by its offset.

    Nothing that was found is searched again, so no object is listed twice.
    """
    if spans is None:
        if isinstance(blob, Packed) and not _has_header(blob.pieces()):
            return  # most members hold nothing, and need never be whole in memory
        spans = [(0, blob.size)]
    data, covered, damaged = blob.read(), 0, 0
    for start in (at for span in spans for at in _headers(data, *span)):
        if start < covered:
            continue
        blob.budget.spend(items=1)
        if damaged == MAX_DAMAGED_HEADERS:
            raise FormatError(f"the search for code stops at {start:#x}: {damaged} were damaged")
        content: Blob | bundles.Lister | Error
        try:
            if data[start : start + len(elf.MAGIC)] == elf.MAGIC:
                size = elf.Elf(data[start:]).file_size()
                content = blob.slice(start, size, "the code object")
            else:
                size, content = bundles.measure(blob.slice(start, len(data) - start, "a bundle"))
            covered = start + size
        except BudgetError:
            raise
        except Error as error:
            content, damaged = error.with_traceback(None), damaged + 1
        yield Part(f"{start:#x}", content, embedded=True)


def _has_header(pieces: Iterable[Buffer]) -> bool:
    tail = b""
    for piece in map(bytes, pieces):
        seam = tail + piece[:_LONGEST_HEADER]
        if tail and _HEADER.search(seam):
            return True
        # Every header has a zero byte, and text has none.
        if 0 in piece and next(_headers(memoryview(piece), 0, len(piece)), None) is not None:
            return True
        tail = (tail + piece[-_LONGEST_HEADER:])[-_LONGEST_HEADER:]
    return False


def _headers(data: memoryview, start: int, stop: int) -> Iterator[int]:
    for low in range(start, stop, _WINDOW):
        high = min(low + _WINDOW, stop)
        window = data[low : high + _LONGEST_HEADER]
        if len(window) >= _SIEVE_FROM_SIZE and not _has_magic(window):
            continue
        position = 0
        while (found := _HEADER.search(window, position)) and low + found.start() < high:
            yield low + found.start()
            position = found.start() + 1


def _has_magic(window: memoryview) -> bool:
    """Whether a magic is in the window. This is many times as fast as `re` or `bytes.find`."""
    import numpy as np

    # Wherever a magic lies, two of its first three bytes are an aligned pair. The last bytes of
    # the window have no room for a header.
    pairs = np.frombuffer(window, "<u2", len(window) // 2 - 2)
    near = np.zeros(len(pairs), bool)
    for magic in _MAGICS:
        for skipped in (0, 1):
            near |= pairs == int.from_bytes(magic[skipped : skipped + 2], "little")
    places = 2 * near.nonzero()[0]
    words = np.ndarray(len(window) - 3, "<u4", window, strides=(1,))
    held = words[np.concatenate([places, places - 1])]
    return any((held == int.from_bytes(magic, "little")).any() for magic in _MAGICS)
