"""What a scan was given and did not read, over which no gate may pass."""

import os
from bisect import bisect_left

from gfxflow.binary.containers.walk import SEPARATOR
from gfxflow.corpus.hashing import listing_hash
from gfxflow.corpus.schema import Outcome
from gfxflow.corpus.store import Scan


def unread_objects(scan: Scan) -> list[str]:
    """Return a message for each row that is an error, and so has no kernels to compare."""
    rows = scan.table("objects", ["source", "outcome", "message"]).to_pylist()
    return [f"{r['source']}: {r['message']}" for r in rows if r["outcome"] == Outcome.ERROR]


def empty_inputs(scan: Scan) -> list[str]:
    """Return a message for each path that gave no row."""
    no_files = None, listing_hash(())
    paths = [each["source"] for each in scan.manifest["inputs"] if each.get("sha256") in no_files]
    # A file that two paths share is in the hash of only one.
    sources = sorted(scan.table("objects", ["source"])["source"].to_pylist()) if paths else []

    def first_from(start: str) -> str:
        position = bisect_left(sources, start)
        return sources[position] if position < len(sources) else ""

    def has_rows(path: str) -> bool:
        starts = (path + separator for separator in (SEPARATOR, "/", os.sep))
        return first_from(path) == path or any(first_from(s).startswith(s) for s in starts)

    target = scan.manifest.get("target")
    what = f"no code for {target}" if target else "no AMD GPU code"
    return [f"{path}: {what} was found" for path in paths if not has_rows(path)]
