"""Runs of bytes that are mapped or unpacked only when they are read.

Only a `InMemory` holds data itself. One cache keeps what was read last, so that a list of all
the entries of a library costs little memory, however much they unpack to.
"""

import mmap
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from gfxflow.binary import compression, limits
from gfxflow.binary.records import Buffer, check_span
from gfxflow.errors import Error, FormatError

HEAD_SIZE = 512  # enough to tell every format; tar's magic is the furthest in
MAP_FROM_SIZE = 1 << 20
RESERVE_FROM_SIZE = 16 << 20
SPILL_FROM_SIZE = 256 << 20
CACHE_SIZE = 256 << 20
CACHE_COUNT = 64  # a mapped file keeps a descriptor open


class Blob(ABC):
    parent: "Blob | None" = None
    budget: limits.Budget
    warning: str | None = None  # known once it has been read

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def read(self) -> memoryview: ...

    def head(self) -> bytes:
        """The first `HEAD_SIZE` bytes, without unpacking the rest."""
        return bytes(self.read()[:HEAD_SIZE])

    def slice(self, offset: int, size: int, what: str) -> "Blob":
        check_span(offset, size, self.size, what)
        return Slice(self, offset, size)

    def position(self, part: float = 1) -> float:
        """About how far into the outermost blob, from 0 to 1, that part of this one ends."""
        return self.parent.position(part) if self.parent else part

    def forget(self) -> None:
        """Make room in the cache: these bytes are not likely to be read again."""
        _cache.drop(self)


class InMemory(Blob):
    def __init__(self, data: Buffer) -> None:
        self._data = data
        self.budget = limits.Budget(len(data))

    @property
    def size(self) -> int:
        return len(self._data)

    def read(self) -> memoryview:
        return memoryview(self._data)


class Piped(InMemory):
    """All that was left in a stream."""

    def __init__(self, stream: BinaryIO) -> None:
        def pieces() -> Iterator[bytes]:
            total = 0
            while piece := stream.read(compression.PIECE):
                if (total := total + len(piece)) > limits.MAX_STREAM_SIZE:
                    raise FormatError(f"it has over {limits.MAX_STREAM_SIZE >> 30} GiB, the limit")
                yield piece

        super().__init__(_collect(pieces(), spill=False))


class File(Blob):
    """A regular file, as it was when `status` was taken."""

    def __init__(self, path: str, status: os.stat_result) -> None:
        self.path = os.path.join(os.getcwd(), path) if not os.path.isabs(path) else path
        self._size, self._modified = status.st_size, status.st_mtime_ns
        self.budget = limits.Budget(status.st_size)

    @property
    def size(self) -> int:
        return self._size

    def head(self) -> bytes:
        with system_errors("cannot read"), open(self.path, "rb", buffering=0) as stream:
            return stream.read(min(HEAD_SIZE, self._size))

    def read(self) -> memoryview:
        data = _cache.get(self, self._load)
        # Touching a mapped page that a rebuild has cut off would kill the process.
        if isinstance(data.obj, mmap.mmap) and data.obj.size() != self._size:
            raise Error("the file has changed since it was opened")
        return data

    def _load(self) -> memoryview:
        with system_errors("cannot read"), open(self.path, "rb") as stream:
            status = os.fstat(stream.fileno())
            if (status.st_size, status.st_mtime_ns) != (self._size, self._modified):
                raise Error("the file has changed since it was opened")
            if self._size < MAP_FROM_SIZE:
                return memoryview(stream.read(self._size))
            return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))


class Slice(Blob):
    def __init__(self, parent: Blob, offset: int, size: int) -> None:
        self.parent = self._whole = parent
        self.budget = parent.budget
        self._offset, self._size = offset, size

    @property
    def size(self) -> int:
        return self._size

    def read(self) -> memoryview:
        return self._whole.read()[self._offset : self._offset + self._size]

    def position(self, part: float = 1) -> float:
        return self._whole.position((self._offset + part * self._size) / max(self._whole.size, 1))


class Packed(Blob):
    """What a compressed stream unpacks to. `verify` may raise, or return a warning."""

    def __init__(
        self,
        packed: Blob,
        codec: compression.Codec,
        size: int | None = None,
        verify: Callable[[memoryview], str | None] | None = None,
    ) -> None:
        self.parent = self._packed = packed
        self.budget = packed.budget
        self._codec, self._size, self._verify = codec, size, verify
        self._paid = 0
        self._verified = False

    @property
    def size(self) -> int:
        return len(self.read()) if self._size is None else self._size

    def head(self) -> bytes:
        self._check_declared_size()
        head = b""
        with system_errors("cannot unpack"):
            for piece in self._codec(self._packed.read(), HEAD_SIZE):
                head += piece
                if len(head) >= HEAD_SIZE:
                    break
        return head[:HEAD_SIZE]

    def read(self) -> memoryview:
        return _cache.get(self, self._unpack)

    def _check_declared_size(self) -> None:
        if self._size is not None:
            check_unpacked_size(self._size, self._packed.size)

    def _pay(self, size: int) -> None:
        """Charge the budget once for each byte, however often the cache lets them go."""
        owed = max(size - self._paid, 0)
        self._paid += owed
        self.budget.spend(size=owed)

    def pieces(self) -> Iterator[Buffer]:
        """The bytes in order, with none kept. Only `read` verifies them."""
        self._check_declared_size()
        total = 0
        for piece in self._codec(self._packed.read(), compression.PIECE):
            total += len(piece)
            if self._size is not None and total > self._size:
                raise FormatError(f"it unpacks to more than the {self._size} bytes declared")
            check_unpacked_size(total, self._packed.size)
            if not self._verified:
                self._pay(total)
            yield piece
        if self._size is not None and total < self._size:
            raise FormatError(f"it unpacks to {total} bytes, not the {self._size} declared")

    def _unpack(self) -> memoryview:
        with system_errors("cannot unpack"):
            size = self._size or 0
            if RESERVE_FROM_SIZE <= size <= SPILL_FROM_SIZE:
                data = _fill(self.pieces(), size)
            else:
                data = _collect(self.pieces(), spill=size > SPILL_FROM_SIZE)
        if self._verify and not self._verified:
            self.warning = self._verify(data)
        self._size, self._verified = len(data), True
        return data


def check_unpacked_size(size: int, packed_size: int) -> None:
    if size > (limit := limits.stream_limit(packed_size)):
        raise FormatError(
            f"it unpacks to over {limit >> 20} MiB, the limit for {packed_size} compressed bytes"
        )


def _fill(pieces: Iterator[Buffer], size: int) -> memoryview:
    """Join pieces of a known total. NumPy asks for large pages, which are much quicker to fill."""
    import numpy as np

    data, filled = np.empty(size, np.uint8).data, 0
    for piece in pieces:
        data[filled : (filled := filled + len(piece))] = piece
    return data.toreadonly()


def _collect(pieces: Iterator[Buffer], spill: bool) -> memoryview:
    """Join the pieces: in memory, or in a mapped temporary file when they are many."""
    held = bytearray()
    while not spill:
        if (piece := next(pieces, None)) is None:
            return memoryview(held).toreadonly()
        held += piece
        spill = len(held) > SPILL_FROM_SIZE
    import tempfile

    with (
        system_errors("cannot write a temporary file (see TMPDIR)"),
        tempfile.TemporaryFile(prefix="gfxflow-") as file,
    ):
        file.write(held)
        del held
        file.writelines(pieces)
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


@contextmanager
def system_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"{action}: {error.strerror or error}") from None
    except MemoryError:
        raise Error(f"{action}: out of memory") from None


class _Cache:
    """Least recently used first. A blob that is read keeps those that it is nested in."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._held: dict[Blob, memoryview] = {}
        self._lock = threading.RLock()

    def get(self, blob: Blob, load: Callable[[], memoryview]) -> memoryview:
        with self._lock:
            if (data := self._held.get(blob)) is not None:
                self._touch(blob)
                return data
            data = self._held[blob] = load()
            in_use = self._touch(blob)
            size = sum(map(len, self._held.values()))
            for old in list(self._held)[:-in_use]:
                if size <= CACHE_SIZE and len(self._held) <= CACHE_COUNT:
                    break
                size -= len(self._held.pop(old))
            return data

    def drop(self, blob: Blob) -> None:
        with self._lock:
            self._held.pop(blob, None)

    def _touch(self, blob: Blob | None) -> int:
        count = 0
        while blob is not None:
            if blob in self._held:
                self._held[blob] = self._held.pop(blob)
                count += 1
            blob = blob.parent
        return count


_cache = _Cache()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_cache.reset)  # another thread may have held the lock
