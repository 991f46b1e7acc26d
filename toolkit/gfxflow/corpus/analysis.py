"""Everything that a scan stores about one code object. It depends on the bytes alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gfxflow.binary import elf
from gfxflow.binary.image import Image
from gfxflow.checks.descriptor import Descriptor
from gfxflow.checks.diagnostics import check
from gfxflow.checks.resources import resources
from gfxflow.corpus.results import Result, Rows, failure, pack, refusal
from gfxflow.corpus.schema import SIZE_COLUMNS, TABLES, Cause, Outcome
from gfxflow.errors import UnsupportedError
from gfxflow.flow.functions import Function
from gfxflow.flow.layout import Layout
from gfxflow.flow.mix import CATEGORIES, categories, op_category
from gfxflow.flow.program import Program
from gfxflow.isa.instructions import Instructions
from gfxflow.proof.prove import prove
from gfxflow.proof.result import ProofResult, Verdict

_SOURCE = "<object>"
_RESOURCE_COLUMNS = tuple(TABLES["kernels"])[5:]
_SHT_HASH, _SHT_GNU_HASH = 5, 0x6FFFFFF6
_SYMBOL_SECTIONS = (elf.SHT_SYMTAB, elf.SHT_DYNSYM, elf.SHT_STRTAB, _SHT_HASH, _SHT_GNU_HASH)


def analyse(data: bytes) -> Result:
    """Whatever goes wrong becomes the result's outcome."""
    try:
        facts, tables = _analyse(Image(data, _SOURCE))
        return Result(facts, pack(tables))
    except Exception as error:
        return Result(refusal(error, _SOURCE), transient=isinstance(error, MemoryError))


def _analyse(image: Image) -> tuple[dict[str, Any], dict[str, Rows]]:
    facts: dict[str, Any] = {"code_object_version": image.version, **_sizes(image)}
    program = Program(image)
    try:
        code = program.instructions
    except UnsupportedError as error:
        facts |= failure(Cause.TARGET, refusal(error, _SOURCE)["message"], Outcome.UNSUPPORTED)
        tables = {"kernels": _kernels(image, {}), "findings": _findings(image, None)}
    else:
        proof = prove(program)
        layout = Layout(program, proof.transfers)
        tables = {
            "functions": [
                (f.name, f.address, f.size, f.kind, f.stop - f.start) for f in layout.functions
            ],
            "kernels": _kernels(image, layout.function_starting),
            "sites": _sites(layout, proof),
            "problems": [
                (p.address, _function_name(layout, p.address), p.code, p.message)
                for p in proof.problems
            ],
            "opcodes": _opcodes(code),
            "findings": _findings(image, layout),
        }
        facts |= {"instructions": len(code), **_outcome(layout, proof)}
    facts |= {name: len(rows) for name, rows in tables.items() if name in TABLES["objects"]}
    return facts, tables


def _sizes(image: Image) -> dict[str, int]:
    sizes = dict.fromkeys(SIZE_COLUMNS, 0)
    for section in image.elf.sections[1:]:
        if section.sh_type == elf.SHT_NOBITS:
            continue
        if section.sh_flags & elf.SHF_EXECINSTR:
            column = "code_size"
        elif section.sh_type == elf.SHT_NOTE:
            column = "metadata_size"
        elif section.sh_type in _SYMBOL_SECTIONS:
            column = "symbol_size"
        elif section.name.startswith(".debug"):
            column = "debug_size"
        elif section.sh_type == elf.SHT_PROGBITS and section.sh_flags & elf.SHF_ALLOC:
            column = "data_size"
        else:
            continue
        sizes[column] += max(min(section.sh_size, len(image.data) - section.sh_offset), 0)
    return sizes


def _outcome(layout: Layout, proof: ProofResult) -> dict[str, Any]:
    """The verdict, with what first keeps the object from a better one."""
    facts: dict[str, Any] = {"outcome": proof.verdict, "assumptions": proof.assumptions}
    if proof.verdict is Verdict.PROVEN:
        return facts
    if proof.problems:
        problem = proof.problems[0]
        message = f"{_place(layout, problem.address)}: {problem.message}"
        return facts | {"reason": problem.code, "message": message}
    site = next(site for site in proof.sites if site.verdict is proof.verdict)
    subject = f"the {site.kind} at {_place(layout, site.address)}"
    if site.reason:
        return facts | {"reason": site.reason, "message": f"{subject} is unresolved"}
    message = f"{subject} assumes {', '.join(site.assumptions)}"
    return facts | {"reason": "+".join(proof.assumptions), "message": message}


def _place(layout: Layout, address: int) -> str:
    name = _function_name(layout, address)
    return f"{address:#x} in {name}" if name else f"{address:#x}"


def _function_name(layout: Layout, address: int) -> str | None:
    function = layout.function_at(address)
    return function.name if function else None


def _kernels(image: Image, functions: Mapping[int, Function]) -> Rows:
    rows = []
    for kernel in image.kernels:
        function = functions.get(kernel.entry)
        extent = (function.size, function.stop - function.start) if function else (None, None)
        used = resources(Descriptor(kernel, image.target))
        costs = (getattr(used, column) for column in _RESOURCE_COLUMNS)
        rows.append((kernel.name, kernel.entry, *extent, *costs))
    return rows


def _sites(layout: Layout, proof: ProofResult) -> Rows:
    code = layout.code
    return [
        (
            site.address,
            _function_name(layout, site.address),
            code.at(int(code.address.searchsorted(site.address))).text,
            site.kind,
            site.verdict,
            site.targets,
            [place for place in site.external if isinstance(place, str)],
            [_signed(place) for place in site.external if not isinstance(place, str)],
            site.assumptions,
            site.reason,
            site.blocker,
        )
        for site in proof.sites
    ]


def _signed(address: int) -> int:
    return (address + (1 << 63)) % (1 << 64) - (1 << 63)


def _opcodes(code: Instructions) -> Rows:
    counts = np.bincount(code.op)
    present = counts.nonzero()[0]
    # An operation's name gives its category, unless it changes the flow.
    changing = (code.control != 0).nonzero()[0]
    special = np.full(len(counts), -1)
    special[code.op[changing]] = categories(code, changing)
    names = [code.op_names[op] for op in present.tolist()]
    rows = zip(names, special[present].tolist(), counts[present].tolist(), strict=True)
    return sorted([(op, op_category(op) if c < 0 else CATEGORIES[c], n) for op, c, n in rows])


def _findings(image: Image, layout: Layout | None) -> Rows:
    return [*check(image, lambda: layout or Layout(Program(image)))]
