"""Checks the decoder against llvm-objdump and the probe on real code objects."""

import itertools
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gfxflow.binary.containers.walk import walk
from gfxflow.binary.elf.image import Image, SymbolKind
from gfxflow.isa.decoder import Instructions, decode
from gfxflow.isa.instruction import Control
from tools.isagen.encodings import WAVE_SIZES, generation_of
from tools.isagen.generated_check import Report, check_encodings
from tools.isagen.llvm import Probe, configuration, features

_LINE = re.compile(r"^\t(.*?) *// ([0-9A-F]+): ", re.MULTILINE)


def objdump_lines(image: Image) -> list[tuple[str, str]]:
    """Return (text, address) for each instruction that llvm-objdump prints."""
    processor = image.target.processor
    attributes = features(processor, WAVE_SIZES[generation_of(processor)][0])
    command = [Path(configuration("--bindir")[0]) / "llvm-objdump", "-d", "-z"]
    with tempfile.NamedTemporaryFile() as file:
        file.write(image.data)
        file.flush()
        output = subprocess.check_output([*command, f"--mattr={attributes}", file.name], text=True)
    return _LINE.findall(output)


def banks_in_listing_order(code: Instructions) -> np.ndarray:
    """llvm-objdump keeps the last s_set_vgpr_msb in force up to the next branch."""
    banks = np.zeros(len(code) + 1, np.uint8)
    setters = np.zeros(len(code), np.bool_)
    setters[code.with_op("s_set_vgpr_msb")] = True
    calls = np.isin(code.control, (Control.CALL, Control.INDIRECT_CALL))
    changes = [*np.flatnonzero(setters | (code.control != Control.NONE) & ~calls), len(code)]
    for index, following in itertools.pairwise(changes):
        if setters[index]:
            banks[index + 1 : following + 1] = code.at(index).operands["imm"].value & 0xFF
    return banks[:-1]


def _listing_differences(image: Image, code: Instructions) -> Iterator[str]:
    labels: dict[int, str] = {}
    for symbol in image.symbols:
        if symbol.kind == SymbolKind.LABEL:
            labels.setdefault(symbol.address, symbol.name)
    texts = code.texts(0, len(code), labels, banks_in_listing_order(code))
    ours = dict(zip(code.address.tolist(), texts.tolist(), strict=True))
    theirs = {int(address, 16): text for text, address in objdump_lines(image)}
    if ours != theirs:
        for address in sorted(ours.keys() | theirs.keys()):
            if ours.get(address) != theirs.get(address):
                yield f"{address:#x}: {ours.get(address)!r} for {theirs.get(address)!r}"


def check_objects(sources: list[str]) -> Report:
    """Compare the whole listing of each code object, then the facts of each distinct encoding."""
    report, encodings = Report(), {}
    for source in sources:
        (entry,) = walk(source)
        image = entry.image()
        processor = image.target.processor
        starts = [symbol.address for symbol in image.symbols]
        code = decode(processor, [(s.address, s.data) for s in image.code_sections], starts)
        code = code.with_wave_sizes(WAVE_SIZES[generation_of(processor)][0])
        report.counts.update(objects=1, instructions=len(code))
        report.differences += [f"{source} {line}" for line in _listing_differences(image, code)]
        examples = code.distinct(0, len(code))[1]
        examples = examples[code.control[examples] != Control.INVALID]
        places = zip(code.address[examples].tolist(), code.size[examples].tolist(), strict=True)
        encodings.setdefault(processor, set()).update(
            int.from_bytes(image.read(address, size), "little") for address, size in places
        )
    for processor, distinct in encodings.items():
        for wave_size in WAVE_SIZES[generation_of(processor)]:
            with Probe(processor, wave_size) as probe:
                report.add(check_encodings(probe, sorted(distinct)))
    return report
