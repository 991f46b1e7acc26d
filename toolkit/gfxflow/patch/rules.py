"""Rules: which instructions to patch, and with what. They come from TOML, or are built in."""

from __future__ import annotations

import hashlib
import json
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gfxflow.binary.blobs import system_errors
from gfxflow.binary.records import located
from gfxflow.errors import FormatError, SelectionError
from gfxflow.files import note_input
from gfxflow.isa.emitting.lds_pairs import PAIR_GLOBS
from gfxflow.patch.texts.placeholders import template_of

MAX_FILE_SIZE = 1 << 22
MAX_RULES = 1_000
SPLIT_PAIRS = "split-ds-pairs"
AT_INSTRUCTION, AT_BLOCK = "instruction", "block"

_BUILT_IN = Path(__file__).with_name("builtin")
_TEXTS = ("before", "replace", "after")
_GLOBS = ("op", "function", "targets")
_KEYS = ("name", "at", *_GLOBS, *_TEXTS)


class PatchRule(NamedTuple):
    """An empty list of globs fits everything."""

    name: str
    at: str = AT_INSTRUCTION
    op: Sequence[str] = ()
    function: Sequence[str] = ()
    targets: Sequence[str] = ()
    before: str | None = None
    replace: str | None = None
    after: str | None = None
    splits_pairs: bool = False
    """Its replacement depends on the site in ways that no placeholder can say."""

    @property
    def digest(self) -> str:
        """Comments, spacing and its name make no difference."""
        texts = (self.before, self.replace, self.after)
        lines = [
            text and [line.split() for line in template_of(text).text.splitlines() if line.strip()]
            for text in texts
        ]
        plain = [self.at, self.op, self.function, self.targets, lines, self.splits_pairs]
        return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:32]


def built_in_names() -> list[str]:
    return sorted([SPLIT_PAIRS, *(path.stem for path in _BUILT_IN.glob("*.toml"))])


def load_rules(given: str | os.PathLike[str]) -> list[PatchRule]:
    """Return the rules of a built-in's name, or of a file."""
    name = os.fsdecode(given)
    is_built_in = isinstance(given, str) and name in built_in_names()
    if is_built_in and name == SPLIT_PAIRS:
        return [PatchRule(name, op=PAIR_GLOBS, splits_pairs=True)]
    path = _BUILT_IN / f"{name}.toml" if is_built_in else Path(name)
    with located(name or "''"):
        if not (name and os.path.lexists(path)):
            choices = " and ".join(built_in_names())
            raise SelectionError(f"no such file, and the built-in rules are {choices}")
        note_input(name)
        with system_errors("cannot read"), path.open("rb") as stream:
            data = stream.read(MAX_FILE_SIZE + 1)
        if len(data) > MAX_FILE_SIZE:
            raise FormatError(f"it has over {MAX_FILE_SIZE >> 20} MiB, the limit for rules")
        return _rules(_parsed(data), path.stem)


def _parsed(data: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FormatError(f"line {line} is not UTF-8, as TOML must be") from None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid TOML: {error}") from None


def _rules(document: dict[str, Any], stem: str) -> list[PatchRule]:
    tables = document.pop("rule", None)
    if tables is None:
        tables, document = [document] * bool(document), {}
    tables = [tables] if isinstance(tables, dict) else tables
    if document:
        raise FormatError(f"{next(iter(document))!r} stands outside every [[rule]]")
    if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
        raise FormatError("it has no rule; each starts with the line [[rule]]")
    if len(tables) > MAX_RULES:
        raise FormatError(f"it has over {MAX_RULES:,} rules, the limit")
    rules = []
    for number, table in enumerate(tables, 1):
        try:
            rules.append(_rule({"name": stem + f"-{number}" * (len(tables) > 1), **table}))
        except FormatError as error:
            raise FormatError(f"rule {number}: {error}") from None
    return rules


def _rule(table: dict[str, Any]) -> PatchRule:
    for key, value in table.items():
        if key not in _KEYS:
            known = ", ".join(_KEYS)
            raise FormatError(f"{key!r} is not known; under [[rule]] the keys are {known}")
        values = value if isinstance(value, list) and key in _GLOBS else [value]
        if not (values and all(isinstance(each, str) for each in values)):
            raise FormatError(f"{key} must be a text" + ", or a list of texts" * (key in _GLOBS))
        if key in _GLOBS:
            table[key] = tuple(each.strip() for each in values)
        elif key in _TEXTS:
            try:
                template_of(value)
            except FormatError as error:
                raise FormatError(f"{key}: {error}") from None
    rule = PatchRule(**table)
    if rule.at not in (AT_INSTRUCTION, AT_BLOCK):
        raise FormatError(f"at is {AT_INSTRUCTION!r} or {AT_BLOCK!r}, not {rule.at!r}")
    if not rule.op and rule.at != AT_BLOCK:
        raise FormatError('it has no op; op = "*" fits every instruction')
    if table.keys().isdisjoint(_TEXTS):
        raise FormatError("it has no text: give before, replace or after")
    return rule
