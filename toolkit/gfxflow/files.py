"""Writing output files: whole or not at all, and never over an input."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from gfxflow.errors import Error

STANDARD_INPUT = "-"
_MOST_LINKS = 40


class _Inputs:
    """Files by their identity, so that no link or other spelling of a path hides one."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._unlisted = list(paths)
        self._names: dict[tuple[int, int], str] = {}

    def add(self, path: str) -> None:
        with suppress(OSError, ValueError):
            piped = path == STANDARD_INPUT and not os.path.lexists(path)
            status = os.stat(0 if piped else path)
            self._names.setdefault((status.st_dev, status.st_ino), path)

    def name_of(self, status: os.stat_result) -> str | None:
        while self._unlisted:  # only now: most outputs are new files, and folders can be large
            path = self._unlisted.pop()
            self.add(path)
            for folder, _, names in os.walk(path) if os.path.isdir(path) else ():
                for name in names:
                    self.add(os.path.join(folder, name))
        return self._names.get((status.st_dev, status.st_ino))


_inputs: ContextVar[_Inputs | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting(paths: Iterable[str]) -> Iterator[None]:
    """Refuse to replace these files, those below these folders, and any that is read meanwhile."""
    token = _inputs.set(_Inputs(paths))
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(path: str) -> None:
    """Protect a file that another led to, as a host leads to its kpack archive."""
    if inputs := _inputs.get():
        inputs.add(path)


def refuse_input(path: str | os.PathLike[str]) -> None:
    """Raise if writing to ``path`` would replace a protected file."""
    inputs = _inputs.get()
    if inputs is None or not os.path.isfile(path) or _descriptor(path) is not None:
        return
    if (name := inputs.name_of(os.stat(path))) is not None:
        what = "an input" if name == os.fspath(path) else f"the input {name}"
        raise Error(f"{os.fspath(path)}: will not replace it: it is {what}")


def is_piped(path: str) -> bool:
    """Whether a path stands for standard input, or for a pipe that this process was given."""
    if path == STANDARD_INPUT:
        return not os.path.lexists(path)
    return _descriptor(path) is not None and not (os.path.isfile(path) or os.path.isdir(path))


def _descriptor(path: str | os.PathLike[str]) -> int | None:
    """The open file of this process that a path such as ``/dev/stdout`` stands for."""
    descriptors = {os.path.realpath(folder) for folder in ("/dev/fd", "/proc/self/fd")}
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if os.path.realpath(folder) in descriptors and name.isdecimal() and os.path.lexists(path):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a stream whose content replaces ``path`` once it is whole, and not otherwise.

    A device or pipe is written in place, and ``/dev/stdout`` from where it stands.
    """
    try:
        descriptor = _descriptor(path)
        if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                yield stream
            return
        final = Path(os.path.realpath(path))
        partial = final.with_name(f".gfxflow-{os.urandom(6).hex()}.partial")
        try:
            with partial.open("xb") as stream:
                yield stream
            if final.exists():
                refuse_input(path if os.path.exists(path) else final)
                partial.chmod(stat.S_IMODE(final.stat().st_mode))
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"{os.fspath(path)}: cannot write: {error.strerror or error}") from error
