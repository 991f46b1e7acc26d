"""Record what gfxflow says of the real corpus, and compare two records.

A change that should alter no result is checked by a record from before it and one from after.
Only the public API is used, so any version can make a record.
"""

import argparse
import gzip
import hashlib
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gfxflow
from gfxflow.files import atomic_write
from tools import corpus

_SITE_COLUMNS = ["kind", "verdict", "targets", "external", "assumptions", "reason"]
_MOST_INSTRUCTIONS = 3000  # of a function whose pressure and chains are recorded
_FUNCTIONS_PER_OBJECT = 2
_SHOWN = 12

Facts = Iterator[tuple[str, Any]]


def _digest(table: Any) -> str:
    return hashlib.sha256(table.to_csv().encode()).hexdigest()[:12]


def _object_facts(obj: gfxflow.CodeObject, every_function: bool) -> Facts:
    proof, functions = obj.proof(), obj.functions()
    yield "verdict", [proof.verdict, *proof.problems.code]
    yield "functions", _digest(functions)
    for site in proof.sites.to_dict("records"):
        yield f"site {site['address']:#x}", [str(site[column]) for column in _SITE_COLUMNS]
    small = functions[functions.instructions <= _MOST_INSTRUCTIONS].address.tolist()
    for address in small if every_function else small[:_FUNCTIONS_PER_OBJECT]:
        function = obj.function(address)
        yield f"pressure {address:#x}", _digest(function.pressure())
        if every_function:
            yield f"chains {address:#x}", _digest(function.bitwise())


def facts() -> Facts:
    """Yield a key and a value for each result. A key's first word is its kind."""
    seen = set()
    for package in corpus.packages():
        print(package, file=sys.stderr, flush=True)
        for obj in gfxflow.open(corpus.fetch(package)):
            if obj.sha256 not in seen:
                seen.add(obj.sha256)
                place = f"in {package} {obj.target} {obj.sha256[:12]}"
                for key, value in _object_facts(obj, every_function=package == "jax"):
                    yield f"{key} {place}", value
    changes = gfxflow.diff(corpus.fetch("jax7"), corpus.fetch("jax"), thorough=True).functions
    for number, row in enumerate(changes.itertuples()):
        yield f"diff {number} {row.target} {row.name}", [row.status, str(row.reason)]


def compare(before: dict[str, Any], after: dict[str, Any]) -> int:
    totals, changed = Counter(key.split()[0] for key in before), Counter[str]()
    for key in before | after:
        if before.get(key) != after.get(key):
            changed[kind := key.split()[0]] += 1
            if changed[kind] <= _SHOWN:
                print(f"{key}\n  - {before.get(key)}\n  + {after.get(key)}")
    for kind, total in totals.items():
        print(f"{kind}: {changed[kind]:,} of {total:,} differ")
    return int(bool(changed))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.snapshot", description=__doc__)
    parser.add_argument("record", type=Path, help="the .json.gz file to write, or to compare")
    parser.add_argument("later", type=Path, nargs="?", help="compare with this record")
    options = parser.parse_args()
    if options.later:
        paths = options.record, options.later
        return compare(*(json.loads(gzip.decompress(path.read_bytes())) for path in paths))
    record = json.dumps(dict(facts()), indent=0)
    with atomic_write(options.record) as stream:
        stream.write(gzip.compress(record.encode()))
    return 0


if __name__ == "__main__":
    sys.exit(main())
