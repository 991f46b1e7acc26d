"""The hashes that stand for a run. They cover values, not files, so no library's version counts."""

import hashlib
import json
from collections.abc import Iterable

_compact = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False).encode


def value_hash(value: object) -> str:
    """The SHA-256 of a value as compact ASCII JSON, with sorted keys."""
    return hashlib.sha256(compact(value)).hexdigest()


def compact(value: object) -> bytes:
    return _compact(value).encode()


def rows_hash(table: str, sha256: str, compact_rows: bytes) -> str:
    """The `value_hash` of ``[table, sha256, rows]``, from the rows as `compact` gives them."""
    return hashlib.sha256(b"%b,%b]" % (compact([table, sha256])[:-1], compact_rows)).hexdigest()


def set_hash(value_hashes: Iterable[str]) -> str:
    """The SHA-256 of some hashes, sorted, a line each."""
    digest = hashlib.sha256()
    for line in sorted(value_hashes):
        digest.update(f"{line}\n".encode())
    return digest.hexdigest()


def listing_hash(files: Iterable[tuple[bytes, str | None]]) -> str:
    """The SHA-256 of files' hashes and names, as `sha256sum --zero` prints them."""
    digest = hashlib.sha256()
    for name, sha256 in files:
        digest.update(f"{sha256 or '-'}  ".encode() + name + b"\0")
    return digest.hexdigest()
