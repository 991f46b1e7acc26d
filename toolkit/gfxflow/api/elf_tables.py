"""The tables of a code object's ELF file."""

from gfxflow.api.records import Records
from gfxflow.binary.elf import listing
from gfxflow.binary.elf.image import Image
from gfxflow.binary.names import demangle_all


def section_records(image: Image) -> Records:
    return Records.of(" ".join(listing.SectionRow._fields), listing.list_sections(image))


def symbol_records(image: Image) -> Records:
    symbols = listing.list_symbols(image)
    names = demangle_all(symbol.name for symbol in symbols)
    rows = [(symbol.name, name, *symbol[1:]) for symbol, name in zip(symbols, names, strict=True)]
    return Records.of(" ".join(["name demangled", *listing.SymbolRow._fields[1:]]), rows)


def relocation_records(image: Image) -> Records:
    return Records.of(" ".join(listing.RelocationRow._fields), listing.list_relocations(image))


def note_records(image: Image) -> Records:
    return Records.of(" ".join(listing.NoteRow._fields), listing.list_notes(image))
