"""The manifest of a stored scan: what was run, what came of it, and the hashes that hold it."""

import json
import os
from pathlib import Path
from typing import Any

from gfxflow.corpus.hashing import value_hash
from gfxflow.corpus.schema import FORMAT, FORMAT_VERSION, OUTCOMES, TABLES
from gfxflow.errors import FormatError, UnsupportedError

FILE_NAME = "manifest.json"
MAX_SIZE = 1 << 28

_CHECKSUM = "checksum"
_SHAPE = {
    "gfxflow": str,
    "counts": dict.fromkeys(("files", "passed_over", "objects", "distinct_objects"), int),
    "outcomes": dict.fromkeys(OUTCOMES, int),
    "sha256": dict.fromkeys(("inputs", "results", "failures"), str),
    "inputs": [{"source": str, "kind": str}],
    "tables": {table: {"rows": int, "size": int, "sha256": str} for table in TABLES},
}


def sealed(content: dict[str, Any]) -> bytes:
    """The file for a manifest, with a checksum of all the rest."""
    return (json.dumps({**content, _CHECKSUM: value_hash(content)}, indent=1) + "\n").encode()


def recognized(path: Path) -> tuple[dict[str, Any], bytes]:
    """A manifest of a format that this release reads, not yet verified, and its bytes."""
    if not path.is_file() or os.path.getsize(path) > MAX_SIZE:
        raise FormatError("not the manifest of a gfxflow scan")
    data = path.read_bytes()
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"damaged: it is not JSON ({error})") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise FormatError("not the manifest of a gfxflow scan")
    version = content.get("version")
    if type(version) is not int or version < 1:
        raise FormatError("damaged: it has no format version")
    if version > FORMAT_VERSION:
        raise UnsupportedError(
            f"this is {FORMAT} format version {version}, which is newer than version "
            f"{FORMAT_VERSION}, the last that this gfxflow reads: upgrade gfxflow"
        )
    return content, data


def verify(content: dict[str, Any]) -> None:
    rest = {key: value for key, value in content.items() if key != _CHECKSUM}
    if content.get(_CHECKSUM) != value_hash(rest):
        raise FormatError("damaged or edited: it does not match its checksum")
    for key, shape in _SHAPE.items():
        if not _fits(content.get(key), shape):
            raise FormatError(f"damaged: `{key}` is missing or malformed")


def _fits(value: object, shape: Any) -> bool:
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(_fits(value.get(k), s) for k, s in shape.items())
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(item, shape[0]) for item in value)
    return type(value) is shape
