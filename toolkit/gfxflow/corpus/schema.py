"""The tables of a stored scan. docs/corpus.md says what each column means.

Stored scans must open for ever: a column may be added, and none renamed, retyped or dropped.
"""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = "gfxflow-scan"
FORMAT_VERSION = 1


class Outcome(StrEnum):
    """From the best to the worst."""

    PROVEN = "proven"
    ASSUMED = "assumed"
    UNRESOLVED = "unresolved"
    UNSUPPORTED = "unsupported"
    ERROR = "error"


class PatchOutcome(StrEnum):
    PATCHED = "patched"
    UNTOUCHED = "untouched"
    REFUSED = "refused"


class Cause(StrEnum):
    """The reasons of unsupported and failed objects. Those of unresolved ones are the proof's."""

    TARGET = "unsupported-target"
    FORMAT = "unsupported-format"
    BITCODE = "bitcode"
    SPIRV = "spirv"
    OTHER_DEVICE = "other-device"
    DAMAGED = "damaged"
    UNREADABLE = "unreadable"
    TIMEOUT = "timeout"
    WORKER_DIED = "worker-died"
    OUT_OF_MEMORY = "out-of-memory"
    INTERNAL = "internal-error"


OUTCOMES = tuple(outcome.value for outcome in Outcome)
FAILURES = OUTCOMES[OUTCOMES.index(Outcome.UNRESOLVED) :]
PADDING = "padding"  # a category of `opcodes`, beside those of the instruction mix
SIZE_COLUMNS = ("code_size", "data_size", "metadata_size", "symbol_size", "debug_size")
PATCH_OUTCOMES = tuple(outcome.value for outcome in PatchOutcome)
PATCH_COLUMNS = {
    "patch_outcome": "str?",
    "patch_reason": "str?",
    "patch_message": "str?",
    "patch_sites": "int?",
    "patch_sha256": "str?",
}

# A type ends in `?` if it may be null, and in `[]` if it is a list.
TABLES: dict[str, dict[str, str]] = {
    "objects": {
        "source": "str",
        "sha256": "str?",
        "target": "str?",
        "outcome": "str",
        "reason": "str?",
        "message": "str?",
        "assumptions": "str[]",
        "package": "str",
        "name": "str",
        "code_object_version": "int?",
        "size": "int?",
        **dict.fromkeys(SIZE_COLUMNS, "int?"),
        "kernels": "int?",
        "functions": "int?",
        "instructions": "int?",
        "sites": "int?",
        "problems": "int?",
        "findings": "int?",
        "source_bytes": "bytes?",
        **PATCH_COLUMNS,
    },
    "functions": {
        "sha256": "str",
        "name": "str",
        "address": "int",
        "size": "int",
        "kind": "str",
        "instructions": "int",
    },
    "kernels": {
        "sha256": "str",
        "name": "str",
        "address": "int",
        "code_size": "int?",
        "instructions": "int?",
        "wave_size": "int",
        "workgroup_size": "int?",
        "sgprs": "int?",
        "vgprs": "int?",
        "agprs": "int?",
        "sgpr_spills": "int?",
        "vgpr_spills": "int?",
        "lds": "int",
        "scratch": "int",
        "dynamic_stack": "bool",
        "occupancy": "int?",
        "occupancy_limit": "str?",
    },
    "sites": {
        "sha256": "str",
        "address": "int",
        "function": "str?",
        "text": "str",
        "kind": "str",
        "verdict": "str",
        "targets": "int[]",
        "external": "str[]",
        "external_addresses": "int[]",
        "assumptions": "str[]",
        "reason": "str?",
        "blocker": "int?",
        "confirmed": "bool?",
    },
    "problems": {
        "sha256": "str",
        "address": "int",
        "function": "str?",
        "code": "str",
        "message": "str",
    },
    "opcodes": {"sha256": "str", "op": "str", "category": "str", "count": "int"},
    "findings": {
        "sha256": "str",
        "kernel": "str?",
        "code": "str",
        "severity": "str",
        "field": "str?",
        "bits": "int[]?",
        "message": "str",
        "address": "int?",
        "line": "int?",
        "file": "str?",
    },
}

# Scans of earlier releases lack these, which are then read as null.
ADDED_COLUMNS = {
    "objects": tuple(PATCH_COLUMNS),
    "sites": ("confirmed",),
    "findings": ("address", "line", "file"),
}

# These have the rows of each distinct object once, under its sha256.
DETAIL_TABLES = tuple(name for name in TABLES if name != "objects")


def file_name(table: str) -> str:
    return f"{table}.parquet"


def arrow_schema(table: str) -> pa.Schema:
    import pyarrow as pa

    scalars = {"str": pa.string(), "int": pa.int64(), "bool": pa.bool_(), "bytes": pa.binary()}
    fields = []
    for column, spelled in TABLES[table].items():
        kind = scalars[spelled.rstrip("[]?")]
        if "[]" in spelled:
            kind = pa.list_(pa.field("element", kind, nullable=False))
        fields.append(pa.field(column, kind, nullable=spelled.endswith("?")))
    return pa.schema(fields, metadata={FORMAT: str(FORMAT_VERSION)})
