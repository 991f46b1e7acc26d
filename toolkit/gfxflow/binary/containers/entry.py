"""One thing found in a container."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from gfxflow.binary.blobs import Blob, File
from gfxflow.binary.elf.image import Image
from gfxflow.binary.records import located
from gfxflow.errors import Error, UnsupportedError
from gfxflow.machine.targets import TargetId

if TYPE_CHECKING:
    from gfxflow.binary.assembly_lines import Assembly


class InputWarning(UserWarning):
    """Something is wrong with a file, which can be read all the same."""


class EntryKind(StrEnum):
    CODE_OBJECT = "code-object"
    BITCODE = "bitcode"
    SPIRV = "spirv"
    OTHER = "other"
    UNREADABLE = "unreadable"


_DESCRIPTIONS = {
    EntryKind.BITCODE: "LLVM bitcode",
    EntryKind.SPIRV: "SPIR-V",
    EntryKind.OTHER: "code for another kind of device",
}


class HostFile(NamedTuple):
    """The library or program that an entry is part of."""

    source: str
    blob: Blob


@dataclass(frozen=True)
class FoundObject:
    """An entry holds no data. `error` is set when, and only when, it is `UNREADABLE`."""

    source: str
    kind: EntryKind
    target: TargetId | None
    size: int | None
    error: Error | None = None
    blob: Blob | None = field(default=None, repr=False, compare=False)
    host: HostFile | None = field(default=None, repr=False, compare=False)
    launch: Blob | None = field(default=None, repr=False, compare=False)  # perhaps Triton's JSON
    assembly: Assembly | None = field(default=None, repr=False, compare=False)

    def read(self) -> bytes:
        """The entry's bytes. Damage that its header did not show is found here."""
        if self.blob is None:
            assert self.error is not None
            raise self.error.with_traceback(None)
        with located(self.source):
            return bytes(self.blob.read())

    def may_be_for(self, target: str) -> bool:
        """Damage can hide an entry's target, and it then counts for every one."""
        return self.target.matches(target) if self.target else self.error is not None

    def files(self) -> list[str]:
        """The file that holds its bytes, if one does. Behind a host, that is a kpack archive."""
        blob = self.blob
        while blob and blob.parent:
            blob = blob.parent
        return [blob.path] if isinstance(blob, File) else []

    def image(self) -> Image:
        if self.kind in _DESCRIPTIONS:
            with located(self.source):
                raise UnsupportedError(f"this is {_DESCRIPTIONS[self.kind]}, not AMD machine code")
        return Image(self.read(), self.source)
