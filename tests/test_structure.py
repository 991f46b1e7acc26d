"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import re
from collections import Counter
from functools import cache
from pathlib import Path

import gfxflow
from gfxflow.isa.tables.loading import load_tables, supported_processors

ROOT = Path(gfxflow.__file__).parent
KNOW_THE_MACHINE = ("machine/", "isa/", "semantics/", "proof/graph/")


@cache
def modules():
    return {p.relative_to(ROOT).as_posix(): ast.parse(p.read_text()) for p in ROOT.rglob("*.py")}


@cache
def starts_of_ops():
    ops = {op for name in supported_processors() for op in load_tables(name).op_names if "_" in op}
    return {op[:length] for op in ops for length in range(op.index("_") + 1, len(op) + 1)}


def names_of_the_machine(tree):
    """Return the strings that are the start of an operation's name, or of a target's."""
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    texts = [node.value for node in nodes if isinstance(node.value, str)]
    return [text for text in texts if text in starts_of_ops() or re.fullmatch(r"gfx\d[\w-]*", text)]


def test_only_the_model_names_an_operation_or_a_target():
    found = {name: names_of_the_machine(tree) for name, tree in modules().items()}
    assert found["semantics/modes.py"] and found["machine/traits.py"]
    assert {k: v for k, v in found.items() if v and not k.startswith(KNOW_THE_MACHINE)} == {}


def test_no_two_public_classes_share_a_name():
    names = Counter(
        node.name
        for tree in modules().values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []
