"""An entry of Triton's cache: NAME.hsaco, the same code as NAME.amdgcn, and NAME.json."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from gfxflow.binary.blobs import Blob, File
from gfxflow.binary.containers.tree import Container, Leaf, TreeNode, file_node
from gfxflow.errors import Error, FormatError
from gfxflow.files import note_input
from gfxflow.machine.targets import TargetId

_BINARY, _ASSEMBLY, _JSON = ".hsaco", ".amdgcn", ".json"
_MAX_JSON_SIZE = 1 << 20
# Other tools leave JSON of the same name too, and `gfxflow kernels --json` leaves a list.
_TRITON_KEY = re.compile(r'(?!\s*\[).*"(shared|num_warps)"\s*:', re.DOTALL)


class TritonLaunch(NamedTuple):
    """``lds`` is the bytes that Triton asks for when it launches the kernel."""

    kernel: str
    lds: int
    version: str | None


def as_binary(path: str) -> str:
    """The path of an entry's binary, given that of either form. Any other path stays as it is."""
    return path.removesuffix(_ASSEMBLY) + _BINARY if path.endswith(_ASSEMBLY) else path


def has_binary(node: TreeNode, target: TargetId) -> bool:
    """Whether a file of assembly lies beside its own binary, which is what gets launched."""
    file = node.part.content
    if not (isinstance(file, File) and file.path.endswith(_ASSEMBLY)):
        return False
    with suppress(Error):
        binary = file_node(as_binary(file.path)).content()
        return isinstance(binary, Leaf) and binary.target == target
    return False


def launch_file(node: TreeNode, step: str = "") -> Blob | None:
    """The JSON beside a code object: in its folder, or in the archive where it is ``step``."""
    file = node.part.content
    stem, suffix = os.path.splitext(file.path if isinstance(file, File) else step)
    if suffix not in (_BINARY, _ASSEMBLY):
        return None
    if isinstance(file, File):
        with suppress(OSError):
            return File(path, os.stat(path)) if os.path.isfile(path := stem + _JSON) else None
    elif node.parent and isinstance(archive := node.parent.content(), Container):
        beside = archive.children.get(stem + _JSON)
        if beside and isinstance(beside.part.content, Blob):
            return beside.part.content
    return None


def read_launch(blob: Blob) -> TritonLaunch | Error | None:
    """What a JSON file says; None if it is not Triton's, and an error if it is damaged."""
    import json

    try:
        if blob.size > _MAX_JSON_SIZE:
            return None
        data = bytes(blob.read())
        text = data.decode(json.detect_encoding(data), "replace")
        if not _TRITON_KEY.match(text):
            return None
        if isinstance(blob, File):
            note_input(blob.path)
        values = json.loads(text)
    except (Error, ValueError, RecursionError) as error:
        return FormatError(f"the JSON beside it cannot be read: {error}")
    match values:
        case {"name": str(kernel), "shared": int(lds)} if 0 <= lds < 1 << 32:
            version = values.get("triton_version")
            return TritonLaunch(kernel, int(lds), version if isinstance(version, str) else None)
    return FormatError("the JSON beside it lacks a kernel's `name` or its `shared` bytes")
