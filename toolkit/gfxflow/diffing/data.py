"""The data of a code object, described by content and not by address."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import NamedTuple

from gfxflow.binary.elf.image import Image, Section, Symbol, SymbolKind
from gfxflow.binary.elf.relocations import POINTER_SIZE
from gfxflow.diffing.names import stable_names, without_unit_id

MAX_FOLLOWED_PIECES = 256
"""How much of the data behind a pointer describes it. All data is also compared on its own."""

# What the linker derives from the rest.
_DERIVED = (".note", ".dyn", ".gnu.", ".hash", ".rel", ".eh_frame", ".got")
_BUILD_STAMP = "__hip_cuid_"
_MOST_SEARCHED_BYTES = 1 << 16


def digest(*parts: object) -> bytes:
    """Return a hash of bytes and of plain values."""
    state = blake2b(digest_size=16)
    for part in parts:
        raw = part if isinstance(part, bytes | bytearray | memoryview) else repr(part).encode()
        state.update(len(raw).to_bytes(8, "little"))
        state.update(raw)
    return state.digest()


def _distinct(names: dict[str, str]) -> dict[str, str]:
    """Give back their own names to the symbols that would share one."""
    users = Counter(names.values())
    return {name: short if users[short] == 1 else name for name, short in names.items()}


class Pointee(NamedTuple):
    """What an address means in any build, but for the addresses of ``code`` that it leads to."""

    label: str
    digest: bytes
    code: tuple[int, ...] = ()


class _Piece(NamedTuple):
    start: int
    symbol: Symbol | None
    section: Section
    content: bytes
    pointers: tuple[tuple[int, int | str], ...]
    exports: tuple[tuple[str, int], ...]
    """The names by which the host or a linker can give it other bytes, and where each starts."""


class Data:
    """The data sections, cut at every symbol and at every address that something points at."""

    def __init__(self, image: Image, referenced: Iterable[int]) -> None:
        self._image = image
        self._descriptors = {kernel.descriptor_address for kernel in image.kernels}
        self._slots = sorted(image.pointers)
        self._objects: dict[int, Symbol] = {}
        covered = 0
        for symbol in image.symbols:
            if symbol.kind is SymbolKind.OBJECT and symbol.size and symbol.address >= covered:
                self._objects[symbol.address] = symbol
                covered = symbol.address + symbol.size
        spans = [edge for s in self._objects.values() for edge in (s.address, s.address + s.size)]
        pointed = [target for target in image.pointers.values() if isinstance(target, int)]
        cuts = {*spans, *(at for at in (*referenced, *pointed) if not bisect_right(spans, at) % 2)}
        for section in image.sections:
            cuts.update((section.address, section.address + section.size))
            if section.name == ".got":
                cuts.update(
                    range(section.address, section.address + len(section.data), POINTER_SIZE)
                )
        self._cuts = sorted(cuts)
        writable = [s.data for s in image.sections if not (s.read_only or s.executable)]
        is_small = sum(map(len, writable)) <= _MOST_SEARCHED_BYTES
        self._initial_bytes = b"".join(writable) if is_small else b""
        self._origins = {section.name: section.address for section in reversed(image.sections)}
        named = [symbol for symbol in image.symbols if not image.is_code(symbol.address)]
        self._names = Counter(symbol.name for symbol in named)
        plain = {name: without_unit_id(name) for name in self._names}
        variables = stable_names(s.name for s in named if s.address not in self._descriptors)
        # Code may follow a variable into another version's namespace. The host sees that change.
        self._public, self._stable = _distinct(plain), _distinct(plain | variables)
        self._exports = self._find_exports()
        self._pieces: dict[int, _Piece] = {}
        self._pointees: dict[int, Pointee] = {}

    def pointee(self, address: int) -> Pointee:
        if address not in self._pointees:
            self._pointees[address] = self._follow(address)
        return self._pointees[address]

    def contents(self) -> Iterator[Pointee]:
        """Yield each piece of the program's own data with its initial value, padding aside."""
        for start in self._cuts:
            piece = self._piece_at(start)
            if (
                piece is None
                or piece.section.name.startswith(_DERIVED)
                or start in self._descriptors
            ):
                continue
            symbol = piece.symbol
            if not (symbol or piece.content or piece.pointers):
                continue
            if symbol is None or not symbol.name.startswith(_BUILD_STAMP):
                behind = [self.pointee(at) for _, at in piece.pointers if isinstance(at, int)]
                public = symbol and symbol.exported and (self._public[symbol.name], symbol.size)
                slots = [(at, to if isinstance(to, str) else None) for at, to in piece.pointers]
                # Code knows a variable by its name, so that is what its value must go with.
                which = not piece.section.read_only and (self._name(piece) or self._place(piece))
                value = digest(
                    piece.content, public or None, which, slots, *(p.digest for p in behind)
                )
                code = tuple(address for pointee in behind for address in pointee.code)
                yield Pointee(self._label(piece, start), value, code)

    def _follow(self, address: int) -> Pointee:
        parts: list[object] = []
        code: list[int] = []
        seen: dict[int, int] = {}
        labels = []
        places: list[int | str] = [address]
        for place in places:
            if isinstance(place, str) or place in self._image.imports:
                labels.append(place if isinstance(place, str) else self._image.imports[place])
                parts.append(labels[-1])
            elif (section := self._image.section_at(place)) is not None and section.executable:
                code.append(place)
                parts.append("code")
            elif (piece := self._piece_at(place)) is None:
                labels.append(f"{place:#x}")
                parts.append(place)
            else:
                if piece.section.name != ".got":
                    labels.append(self._label(piece, place))
                is_new = piece.start not in seen and len(seen) < MAX_FOLLOWED_PIECES
                parts.append((seen.setdefault(piece.start, len(seen)), place - piece.start))
                is_named = not piece.section.read_only or piece.start in self._descriptors
                if is_new and is_named and (name := self._name(piece)):
                    parts.append(name)
                elif is_new:
                    # Equal bytes do not make two variables one: they only start so.
                    parts += [
                        *piece.exports,
                        not piece.section.read_only and self._place(piece),
                        piece.content,
                        [offset for offset, _ in piece.pointers],
                    ]
                    places += [target for _, target in piece.pointers]
        return Pointee(labels[0] if labels else "", digest(*parts), tuple(code))

    def _name(self, piece: _Piece) -> str | None:
        """Two source files may each have a variable of one name. It then names neither."""
        symbol = piece.symbol
        return self._stable[symbol.name] if symbol and self._names[symbol.name] == 1 else None

    def _place(self, piece: _Piece) -> tuple[str, int] | None:
        """Say where a variable with no name lies, unless no other can have its initial bytes."""
        section, everything = piece.section, self._initial_bytes
        if piece.content and not piece.pointers and everything:
            end = self._cuts[bisect_right(self._cuts, piece.start)]
            own = section.data[piece.start - section.address : end - section.address]
            if everything.find(own) == everything.rfind(own):
                return None
        return section.name, piece.start - self._origins[section.name]

    def _find_exports(self) -> dict[int, list[tuple[str, int]]]:
        """Go by each piece's start. A symbol with no size reaches up to the next."""
        image, cuts = self._image, self._cuts
        exports: dict[int, list[tuple[str, int]]] = {}
        starts = [symbol.address for symbol in image.symbols]
        for name, address, size, _, exported, _ in image.symbols:
            section = image.section_at(address) if exported else None
            if section is None or section.executable:
                continue
            following = bisect_right(starts, address)
            ends = [address + size] if size else starts[following : following + 1]
            end = min([*ends, section.address + section.size])
            for cut in cuts[bisect_right(cuts, address) - 1 : bisect_left(cuts, end)]:
                exports.setdefault(cut, []).append((self._stable[name], address - cut))
        return exports

    def _label(self, piece: _Piece, address: int) -> str:
        name, base = piece.section.name, piece.section.address
        if piece.symbol:
            name, base = piece.symbol.name, piece.start
        return name if address == base else f"{name}+{address - base:#x}"

    def _piece_at(self, address: int) -> _Piece | None:
        section = self._image.section_at(address)
        if section is None or section.executable:
            return None
        position = bisect_right(self._cuts, address)
        start, end = self._cuts[position - 1], self._cuts[position]
        if start not in self._pieces:
            content = bytearray(section.data[start - section.address : end - section.address])
            slots = self._slots[bisect_left(self._slots, start) : bisect_left(self._slots, end)]
            for slot in slots:
                content[slot - start : slot - start + POINTER_SIZE] = bytes(POINTER_SIZE)
            pointers = tuple((slot - start, self._image.pointers[slot]) for slot in slots)
            # Zeros at the end may be padding, which depends on what follows.
            trimmed = bytes(content.rstrip(b"\0"))
            symbol, exports = self._objects.get(start), tuple(self._exports.get(start, ()))
            self._pieces[start] = _Piece(start, symbol, section, trimmed, pointers, exports)
        return self._pieces[start]
