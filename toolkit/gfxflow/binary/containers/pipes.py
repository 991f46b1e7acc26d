"""Standard input and other pipes, which can be read only once and cannot be mapped."""

import os
import stat
from functools import lru_cache

from gfxflow.binary.blobs import Piped, system_errors
from gfxflow.binary.containers.parts import Part
from gfxflow.binary.containers.tree import TreeNode, file_node
from gfxflow.errors import Error
from gfxflow.files import STANDARD_INPUT


def root_node(path: str) -> TreeNode:
    """The tree of a path that was asked for by name: a file, a pipe, or `-`."""
    if path == STANDARD_INPUT and not os.path.lexists(path):
        with system_errors("cannot read standard input"):
            status = os.fstat(0)
        if stat.S_ISCHR(status.st_mode):
            raise Error("standard input is not a pipe or a file")
        return _standard_input(status.st_dev, status.st_ino)
    if os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode):
        return _drained(path)
    return file_node(path)


@lru_cache(maxsize=1)
def _standard_input(*identity: int) -> TreeNode:
    """Kept, so that a source in it can be loaded again."""
    return _drained(0)


def _drained(file: str | int) -> TreeNode:
    with system_errors("cannot read"), open(file, "rb", closefd=isinstance(file, str)) as stream:
        return TreeNode(Part("", Piped(stream)))
