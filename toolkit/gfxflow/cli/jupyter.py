"""JupyterLab on a copy of the tour."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from gfxflow.api.binary import Binary
from gfxflow.binary.containers.walk import SEPARATOR
from gfxflow.errors import Error, missing_extra
from gfxflow.files import atomic_write

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the notebooks inside the package; a clone has them at its root.
_TOUR_PLACES = (_PACKAGE / "notebooks", _PACKAGE.parent.parent / "notebooks")

_SUMMARY = """# Run > Run All Cells lists the kernels, and opens the explorer on the worst.
import gfxflow

binary = gfxflow.open({opening})
binary.summary()"""
_WORST_KERNEL = [
    """order = {"spills": False, "scratch": False, "occupancy": True, "instructions": False}
kernels = binary.kernels().sort_values(list(order), ascending=list(order.values()))
kernels[["target", "demangled", *order, "occupancy_limit", "vgprs", "lds"]].head(20)""",
    """worst = kernels.iloc[0]
obj = gfxflow.load(worst["source"])
explorer = obj.explore(worst["name"])
explorer""",
]
_LARGEST_OBJECT = """# There is no kernel. This is the largest code object.
obj = gfxflow.load({source!r})
explorer = obj.explore()
explorer"""


def prepare(folder: Path, file: str | None, target: str | None = None) -> Path:
    """Copy the tour into a folder, overwriting nothing; return the notebook to open first."""
    if not all(map(importlib.util.find_spec, ("jupyterlab", "anywidget"))):
        raise missing_extra("gfxflow lab", "lab")
    own = None if file is None else _notebook_for(file, target)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"{folder}: cannot make the folder: {error.strerror}") from None
    tour = sorted(next(place for place in _TOUR_PLACES if place.is_dir()).glob("*.ipynb"))
    for notebook in tour:
        if not (folder / notebook.name).exists():
            _write(folder / notebook.name, notebook.read_text(encoding="utf-8"))
    if own is None:
        return folder / tour[0].name
    name, content = own
    if not (folder / name).exists():
        _write(folder / name, content)
    return folder / name


def serve(notebook: Path, *, port: int | None, browser: bool) -> int:
    """Run JupyterLab until it is stopped. It listens on loopback and asks for its token."""
    command = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1"]
    command += [f"--ServerApp.root_dir={notebook.parent.resolve()}"]
    command += [f"--LabApp.default_url=/lab/tree/{notebook.name}"]
    command += [] if port is None else [f"--port={port}"]
    command += [] if browser else ["--no-browser"]
    command += ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    if os.name == "posix":
        os.execv(sys.executable, command)  # so that signals go to the server itself
    return subprocess.call(command)


def _write(path: Path, content: str) -> None:
    """Write a notebook and mark it as trusted, without which its cards have no colours."""
    import nbformat
    from nbformat.sign import NotebookNotary

    with atomic_write(path) as stream:
        stream.write(content.encode())
    NotebookNotary().sign(nbformat.reads(content, 4))  # type: ignore[no-untyped-call]


def _notebook_for(file: str, target: str | None) -> tuple[str, str]:
    """Return the name and content of a notebook that opens a file, with its summary in place."""
    import hashlib
    import re

    root, separator, steps = file.partition(SEPARATOR)
    source = f"{os.path.abspath(root)}{separator}{steps}" if os.path.exists(root) else file
    binary = Binary(source, target)
    next(binary._select(None))
    summary = binary.summary()
    shown = {"text/plain": repr(summary), "text/html": summary._repr_html_()}
    opening = repr(source) + f", target={target!r}" * (target is not None)
    overview = {"output_type": "display_data", "data": shown, "metadata": {}}
    largest = max(binary._code, key=lambda entry: entry.size or 0).source
    further = _WORST_KERNEL if summary.kernels else [_LARGEST_OBJECT.format(source=largest)]
    cells = [
        (_SUMMARY.format(opening=opening), [overview]),
        *((text, []) for text in (*further, "explorer.function")),
    ]
    code: dict[str, object] = {"cell_type": "code", "execution_count": None, "metadata": {}}
    notebook = {
        "cells": [
            {**code, "id": f"cell-{number}", "source": text, "outputs": outputs}
            for number, (text, outputs) in enumerate(cells)
        ],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", Path(root).stem)[:40]
    digest = hashlib.sha256(os.fsencode(opening)).hexdigest()[:6]
    return f"0-{stem}-{digest}.ipynb", json.dumps(notebook, indent=1)
