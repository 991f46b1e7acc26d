"""What every container's reader gives: its parts, by name."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gfxflow.binary.blobs import Blob
from gfxflow.binary.limits import BudgetError
from gfxflow.errors import Error
from gfxflow.machine.targets import TargetId

_CODE_SUFFIXES = (".co", ".hsaco", ".hipfb", ".kpack", ".amdgcn")
_COMPRESSED = re.compile(r"\.(gz|xz|zst|bz2)$")


@dataclass(frozen=True)
class Part:
    """One thing in a container.

    `content` is its bytes, to be recognized by their magic; or a function that lists its own
    parts; or the reason why it cannot be read. `offload_id` is set where the container says that
    the part is device code, and for what: such a part is reported even if it is not recognized.
    `embedded` says that a search found it.
    """

    name: str
    content: "Blob | Callable[[], Iterable[Part]] | Error"
    offload_id: str | None = None
    embedded: bool = False

    @property
    def declared_target(self) -> TargetId | None:
        name = self.offload_id or ""
        return TargetId.parse(name) if "gfx" in name else None


def is_named_like_code(name: str) -> bool:
    """A name never says what a file is, but it may say what the file should have been."""
    return _COMPRESSED.sub("", name.lower()).endswith(_CODE_SUFFIXES)


def attempt(make: Callable[..., Blob], *arguments: object) -> Blob | Error:
    """The blob, or the error that is to stand in its place while its neighbours are read."""
    try:
        return make(*arguments)
    except BudgetError:
        raise
    except Error as error:
        return error.with_traceback(None)


def device_part(offload_id: str, content: Blob | Error) -> Part:
    """A part named for the target in an ID such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`."""
    if "gfx" in offload_id:
        return Part(str(TargetId.parse(offload_id)), content, offload_id)
    return Part(offload_id.rstrip("-").rpartition("-")[2], content, offload_id)
