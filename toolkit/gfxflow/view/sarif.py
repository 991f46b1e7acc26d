"""Findings as SARIF 2.1.0, which code-scanning services read."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gfxflow.binary.containers.walk import SEPARATOR


def sarif(rows: Iterable[Mapping[str, Any]], version: str, failures: Iterable[str] = ()) -> str:
    """``failures`` say what could not be read, so that the run does not count as a success."""
    results = [
        {
            "ruleId": row["code"],
            "level": row["severity"],
            "message": {"text": row["message"]},
            "locations": [_location(row)],
            "properties": {"source": row["source"], "target": row["target"]},
        }
        for row in rows
    ]
    rules = [{"id": code} for code in sorted({result["ruleId"] for result in results})]
    notices = [{"level": "error", "message": {"text": text}} for text in failures]
    run = {
        "tool": {"driver": {"name": "gfxflow", "version": version, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not notices, "toolExecutionNotifications": notices}
        ],
        "results": results,
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _location(row: Mapping[str, Any]) -> dict[str, Any]:
    path = Path(row.get("file") or row["source"].partition(SEPARATOR)[0])
    if path.is_relative_to(Path.cwd()):  # a service knows the files by their place in the checkout
        path = path.relative_to(Path.cwd())
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    place: dict[str, Any] = {"artifactLocation": {"uri": uri}}
    if row.get("line"):
        place["region"] = {"startLine": row["line"]}
    if row.get("address") is not None:
        place["address"] = {"absoluteAddress": row["address"]}
    names = [{"name": row["kernel"], "kind": "function"}] if row["kernel"] else []
    return {"physicalLocation": place, "logicalLocations": names}
