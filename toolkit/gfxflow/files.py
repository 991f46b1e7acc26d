"""Writing output files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gfxflow.errors import Error


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a stream whose content replaces ``path`` once it is whole, and not otherwise.

    A device or pipe, such as ``/dev/stdout``, is written in place.
    """
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                yield stream
            return
        final = Path(os.path.realpath(path))
        partial = final.with_name(f".gfxflow-{os.urandom(6).hex()}.partial")
        try:
            with partial.open("xb") as stream:
                yield stream
            if final.exists():
                partial.chmod(final.stat().st_mode)
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"{os.fspath(path)}: cannot write: {error.strerror or error}") from error
