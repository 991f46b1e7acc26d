"""The files that a scan is given, in an order that does not depend on how they were given."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from gfxflow.binary.blobs import Blob
from gfxflow.binary.containers.entry import FoundObject
from gfxflow.binary.containers.walk import SEPARATOR, NoCodeError, folder_files, split_source, walk
from gfxflow.binary.records import printable
from gfxflow.corpus.naming import is_package, package_name
from gfxflow.errors import Error, FormatError, SelectionError, UnsupportedError
from gfxflow.files import is_piped


class InputFile(NamedTuple):
    """`shown` starts the sources of its entries, and `name` their names."""

    path: str
    shown: str
    name: str
    package: str
    entries: Callable[[], Iterator[FoundObject]]

    def size(self) -> int:
        try:
            return os.stat(self.path).st_size
        except OSError:
            return 0

    def sha256(self) -> str | None:
        try:
            with open(self.path, "rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()
        except OSError:
            return None


@dataclass(frozen=True, order=True)
class Input:
    """A file or folder, and the steps into it if only a part is wanted."""

    shown: str
    steps: tuple[str, ...]
    path: str

    @property
    def source(self) -> str:
        return SEPARATOR.join((self.shown, *self.steps))

    @property
    def is_folder(self) -> bool:
        return os.path.isdir(self.path)

    def files(self, target: str | None = None) -> Iterator[InputFile]:
        """``target`` is for assembly that does not name its own."""
        if not self.is_folder:
            name = os.path.basename(self.shown)
            own = partial(self._entries, target)
            yield InputFile(self.path, self.shown, name, package_name(name), own)
            return
        shown = "" if self.shown == os.curdir else self.shown
        folder = os.path.basename(os.path.abspath(self.path)) or self.shown
        for relative, entries in folder_files(self.path, shown, once=True):
            name = os.path.basename(relative)
            yield InputFile(
                os.path.join(self.path, relative),
                os.path.join(shown, relative) if relative else shown,
                relative.replace(os.sep, "/"),
                package_name(name) if is_package(name) else folder,
                entries,
            )

    def _entries(self, target: str | None) -> Iterator[FoundObject]:
        if os.path.isfile(self.path):  # a shell's pattern also gives pipes and dead links
            with suppress(NoCodeError):
                yield from walk(
                    SEPARATOR.join((self.path, *self.steps)),
                    name=self.shown,
                    assembly_target=target,
                    once=True,
                )


def find_inputs(places: Iterable[tuple[str, str | None]]) -> list[Input]:
    """The inputs, sorted and once each, for sources and the names to show for them.

    A source that names nothing is a mistake of the caller's, and raises.
    """
    inputs = set()
    for source, name in places:
        path, steps = split_source(source)
        if is_piped(path):
            raise Error(printable(f"{path}: a scan cannot read a pipe; save it to a file first"))
        if not os.path.lexists(path):
            raise Error(printable(f"{path or repr(path)}: No such file or directory"))
        path = str(PurePath(path))
        if steps:
            with suppress(FormatError, UnsupportedError):
                next(walk(source, name=name))
        inputs.add(Input(name or path, steps, path))
    if not inputs:
        raise SelectionError("there is nothing to scan: give a file, a folder or a package")
    return sorted(inputs)


def distinct_files(
    inputs: Iterable[Input], ignored: Callable[[str], bool], target: str | None = None
) -> Iterator[tuple[Input, InputFile]]:
    """Each file once, under the first input that has it."""
    seen: set[str] = set()
    for given in inputs:
        for file in given.files(target):
            key = SEPARATOR.join((file.shown, *given.steps))
            if not (key in seen or file.shown in seen or ignored(file.path)):
                seen.add(key)
                yield given, file


def forgetting(entries: Callable[[], Iterator[FoundObject]]) -> Iterator[FoundObject]:
    """Pass entries on, dropping from the cache what a single pass will not need again."""
    held: list[Blob] = []
    try:
        for entry in entries():
            needed = list(_nesting(entry.blob))
            for blob in held:
                if blob not in needed:
                    blob.forget()
            held = needed
            yield entry
    finally:
        for blob in held:
            blob.forget()


def _nesting(blob: Blob | None) -> Iterator[Blob]:
    while blob is not None:
        yield blob
        blob = blob.parent
