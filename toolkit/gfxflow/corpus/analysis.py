"""Everything that a scan stores about one code object. It depends on the bytes alone."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np

from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.image import Image
from gfxflow.binary.records import signed
from gfxflow.checks.descriptor import KernelDescriptor, descriptors_of
from gfxflow.checks.diagnostics import check, unchecked_code
from gfxflow.checks.resources import resources
from gfxflow.corpus.results import (
    NO_EXTRAS,
    Extras,
    Result,
    ResultTable,
    Rows,
    failure,
    pack,
    refusal,
    squeezed,
)
from gfxflow.corpus.schema import PADDING, SIZE_COLUMNS, TABLES, Cause, Outcome
from gfxflow.errors import UnsupportedError
from gfxflow.flow.program import Program
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.structure.mix import CATEGORIES, categories
from gfxflow.isa.decoder import decode
from gfxflow.machine.operations import unit_of
from gfxflow.machine.traits import COMMON_PROCESSORS
from gfxflow.proof.confirmation import confirm
from gfxflow.proof.prove import prove
from gfxflow.proof.result import ProofResult
from gfxflow.proof.sites import Verdict

MAX_DETAILS_SIZE = 512 << 20


_NAME_IN_MESSAGE = 1024
_SOURCE = "<object>"
_stored_resources = attrgetter(*tuple(TABLES["kernels"])[5:])
_SYMBOL_SECTIONS = (elf.SHT_SYMTAB, elf.SHT_DYNSYM, elf.SHT_STRTAB, elf.SHT_HASH, elf.SHT_GNU_HASH)


def analyse(objects: Sequence[bytes], extras: Extras = NO_EXTRAS) -> list[Result]:
    """Each object's result. Whatever goes wrong with one becomes its outcome.

    All take a step before any takes the next, so that its code stays in the processor's caches.
    """
    running = {number: _steps(data, extras) for number, data in enumerate(objects)}
    results: dict[int, Result] = {}
    while running:
        undecoded = []
        for number, steps in list(running.items()):
            try:
                result = next(steps)
            except Exception as error:
                result = Result(refusal(error, _SOURCE), transient=isinstance(error, MemoryError))
            if isinstance(result, Program):
                undecoded.append(result)
            elif result:
                results[number] = result
                del running[number]
        with suppress(Exception):  # then each tries by itself, and only the culprit fails
            Program.decode_together(undecoded)
    return [results[number] for number in range(len(objects))]


def prepare(is_needed: Callable[[], bool]) -> None:
    """Load the tables of common targets while the first library is still being unpacked."""
    for processor in COMMON_PROCESSORS:
        if not is_needed():
            decode(processor, [(0, bytes(4))]).reach(0, 1)


def _steps(data: bytes, extras: Extras) -> Iterator[Result | Program | None]:
    """Pause after each step: with the program when it is to be decoded, last with the result."""
    image = Image(data, _SOURCE)
    facts: dict[str, Any] = {"code_object_version": image.version, **_sizes(image)}
    program = Program(image)
    _, descriptors = program.named_entries, descriptors_of(image)
    yield program
    tables: dict[str, Rows]
    try:
        code = program.instructions
    except UnsupportedError as error:
        facts |= failure(Cause.TARGET, refusal(error, _SOURCE)["message"], Outcome.UNSUPPORTED)
        tables = {
            "kernels": _kernels(descriptors, {}),
            "findings": check(image, lambda: Layout(program), descriptors)
            + [unchecked_code(image, error)] * extras.code,
        }
    else:
        yield None
        proof = prove(program)
        yield None
        layout = Layout(program, proof.transfers)
        if extras.verify:
            proof = confirm(program, proof)
        functions = layout.functions
        facts |= {"instructions": len(code), **_outcome(layout, proof)}
        tables = {
            "functions": [(f.name, f.address, f.size, f.kind, f.stop - f.start) for f in functions],
            "kernels": _kernels(descriptors, layout.function_starting),
            "sites": _sites(layout, proof),
            "problems": [
                (p.address, layout.function_name_at(p.address), p.code, p.message)
                for p in proof.problems
            ],
        }
        yield None
        tables["opcodes"] = _opcodes(layout)
        yield None
        tables["findings"] = findings = check(image, lambda: layout, descriptors)
        if extras.code:
            from gfxflow.checks.code.checker import CodeChecker
            from gfxflow.checks.code.placing import with_places

            found = CodeChecker(layout, proof).findings
            placed = with_places(findings, found, lambda: layout, lambda: image.lines)
            tables["findings"] = [(*finding, *place) for finding, place in placed]
        if extras.rules:
            from gfxflow.corpus.patching import patch_facts

            facts |= patch_facts(layout, proof, extras.rules)
    facts |= {name: len(rows) for name, rows in tables.items() if name in TABLES["objects"]}
    details = {name: ResultTable.of(rows) for name, rows in tables.items() if rows}
    if sum(len(table.compact_rows) for table in details.values()) > MAX_DETAILS_SIZE:
        raise UnsupportedError(f"its rows take over {MAX_DETAILS_SIZE >> 20} MiB, the limit")
    yield Result(facts, squeezed(pack(details)))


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
    name = layout.function_name_at(address)
    return f"{address:#x} in {name[:_NAME_IN_MESSAGE]}" if name else f"{address:#x}"


def _kernels(
    descriptors: Sequence[KernelDescriptor], functions: Mapping[int, FunctionSpan]
) -> Rows:
    rows = []
    costs: dict[Hashable, tuple[Any, ...]] = {}
    for descriptor in descriptors:
        kernel = descriptor.kernel
        function = functions.get(kernel.entry)
        extent = (function.size, function.stop - function.start) if function else (None, None)
        if (likeness := descriptor.likeness) not in costs:
            costs[likeness] = _stored_resources(resources(descriptor))
        rows.append((kernel.name, kernel.entry, *extent, *costs[likeness]))
    return rows


def _sites(layout: Layout, proof: ProofResult) -> Rows:
    code = layout.code
    return [
        (
            site.address,
            layout.function_name_at(site.address),
            code.at(bisect_left(code.address.data, site.address)).text,
            site.kind,
            site.verdict,
            site.targets,
            [place for place in site.external if isinstance(place, str)],
            [signed(place, 64) for place in site.external if not isinstance(place, str)],
            site.assumptions,
            site.reason,
            site.blocker,
            # A row without it keeps the hash that it has always had.
            *(() if site.confirmed is None else (site.confirmed,)),
        )
        for site in proof.sites
    ]


def _opcodes(layout: Layout) -> Rows:
    """Count the operations. Those outside every function are in a category of their own."""
    code = layout.code
    gaps, listed = [], 0
    for function in layout.functions:
        gaps.append(code.op[listed : function.start])
        listed = max(listed, function.stop)
    counts = code.op_counts()
    padding = np.bincount(np.concatenate([*gaps, code.op[listed:]]), minlength=len(counts))
    # An operation's name gives its category, unless it changes the flow.
    changing = code.flow_changes
    special = np.full(len(counts), -1)
    special[code.op[changing]] = categories(code, changing)
    present, rows = counts.nonzero()[0], []
    columns = (present, special[present], counts[present], padding[present])
    for op, category, count, padded in zip(*(column.tolist() for column in columns), strict=True):
        name = code.op_names[op]
        if count > padded:
            kind = unit_of(name) if category < 0 else CATEGORIES[category]
            rows.append((name, kind, count - padded))
        if padded:
            rows.append((name, PADDING, padded))
    return sorted(rows)
