"""Writing code objects into a folder, a file each."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from gfxflow.errors import Error

if TYPE_CHECKING:
    from gfxflow.api.binary import Binary
    from gfxflow.binary.containers.entry import FoundObject

_SUFFIXES = {"code-object": ".co", "bitcode": ".bc", "spirv": ".spv", "other": ".bin"}
_LONGEST_NAME = 200  # file systems allow 255 bytes
_UNSAFE = re.compile(r"[^A-Za-z0-9_.+-]+")


class FileNames:
    """File names made from sources. Each is one path component, whatever a container says."""

    def __init__(self, source: str) -> None:
        from gfxflow.binary.containers.walk import split_source

        self._root = split_source(source)[0]
        self._taken: Counter[str] = Counter()

    def take(self, entry: FoundObject) -> str:
        inside = entry.source.removeprefix(self._root)
        if not os.path.isdir(self._root) and not re.search(r"::.*(::|/)", inside):
            inside = os.path.basename(self._root) + inside  # a target alone would say too little
        suffix = _SUFFIXES[entry.kind]
        stem = _UNSAFE.sub("_", inside.replace("::", ".")).removesuffix(suffix)
        stem = stem[-_LONGEST_NAME:].lstrip("._-") or "code"
        key = (stem + suffix).lower()  # some file systems ignore case
        self._taken[key] += 1
        return stem + (f"~{self._taken[key]}" if self._taken[key] > 1 else "") + suffix


def write_each(binary: Binary, data: Mapping[str, bytes], folder: str) -> None:
    """Write new objects, given by the old ones' sources, under the names that `extract` gives."""
    files = FileNames(binary.source)
    for entry in binary._code:
        path = os.path.join(folder, files.take(entry))
        if entry.source in data:
            write_into(folder, path, data[entry.source])


def write_into(folder: str, path: str, data: bytes) -> None:
    from gfxflow.files import atomic_write

    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise Error(f"{folder or repr(folder)}: cannot make the folder: {error.strerror}") from None
    # A link could lead out of the folder, and a pipe would wait for ever.
    if os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path)):
        raise Error(f"{path}: will not replace it: it is not a regular file")
    with atomic_write(path) as stream:
        stream.write(data)
