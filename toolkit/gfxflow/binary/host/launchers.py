"""Which host functions launch which kernel.

Clang gives each kernel a handle, an address on the host, and a stub that passes it to
`hipLaunchKernel`. At start-up, `__hipRegisterFunction` ties the handle to the kernel's name. A
launch mentions the handle itself if the stub was inlined, and else calls the stub.
"""

import re
from collections.abc import Iterator, Set
from enum import StrEnum
from typing import NamedTuple

from gfxflow.binary.host.x86 import Host, HostFunction, HostInstruction
from gfxflow.binary.records import Buffer

_REGISTER = "__hipRegisterFunction"
_LAUNCH = re.compile(r"hip\w*Launch\w*|__hipPushCallConfiguration")
_HANDLE_REGISTER, _NAME_REGISTER = "si", "cx"  # the second and fourth arguments
_CALLEE_SAVED = ("bx", "bp", "12", "13", "14", "15")
_GENERAL_REGISTER = re.compile(r"[re]?([a-d]x|[sd]i|[bs]p)l?|([a-d])[lh]|r(\d+)[dwb]?")


class Use(StrEnum):
    LAUNCH = "launch"
    REFERENCE = "reference"
    STUB = "stub"
    UNUSED = "unused"


class Launcher(NamedTuple):
    """`site` is the first instruction of `function` that mentions the kernel."""

    kernel: str
    handle: int
    use: Use
    function: HostFunction | None
    site: int | None


def find_launchers(data: Buffer) -> list[Launcher]:
    """A row for each kernel and each function that mentions it, in the order of registration."""
    host = Host(data)
    registrars = host.functions_mentioning(_spellings(host, {_REGISTER}))
    registered = {function: dict(_registrations(host, function)) for function in registrars}
    kernels = {handle: name for found in registered.values() for handle, name in found.items()}
    stubs = {handle: _stub(host, handle) for handle in kernels}
    owners: dict[int | str, int] = {at: h for h in kernels for at in (stubs[h], h)}
    meanings = {at: owners[to] for at, to in _spellings(host, set(owners)).items()}
    found: dict[int, list[Launcher]] = {handle: [] for handle in kernels}
    for function in host.functions_mentioning(meanings):
        if not registered.get(function):
            for handle, (use, site) in _uses(host, function, meanings, stubs).items():
                found[handle].append(Launcher(kernels[handle], handle, use, function, site))
    return [
        row
        for handle, rows in found.items()
        for row in sorted(rows, key=lambda row: list(Use).index(row.use))
        or [Launcher(kernels[handle], handle, Use.UNUSED, None, None)]
    ]


def _stub(host: Host, handle: int) -> int:
    """A handle points to its stub. In the output of older compilers it is the stub."""
    stub = host.pointer(handle)
    return stub if isinstance(stub, int) and host.starts_function(stub) else handle


def _spellings(host: Host, wanted: Set[int | str]) -> dict[int, int | str]:
    """Each address by which code can mean one of some addresses or functions, and which."""
    direct: dict[int, int | str] = {at: at for at in wanted if isinstance(at, int)}
    direct |= {at: name for at, name in host.names.items() if name in wanted}
    indirect = {
        at: direct.get(to, to) if isinstance(to, int) else to
        for at, to in (*host.slots.items(), *host.thunks.items())
        if to in wanted or to in direct
    }
    return indirect | direct


def _callee(host: Host, instruction: HostInstruction) -> int | str | None:
    """Where a call or jump leads, past the PLT and the GOT."""
    if not instruction.transfers or instruction.mention is None:
        return None
    if "[" in instruction.operands:
        return host.pointer(instruction.mention)
    return host.thunks.get(instruction.mention, instruction.mention)


def _name(host: Host, place: int | str | None) -> str:
    return host.names.get(place, "") if isinstance(place, int) else place or ""


def _register(operand: str) -> str | None:
    match = _GENERAL_REGISTER.fullmatch(operand)
    return (match[1] or match[3] or match[2] + "x") if match else None


def _registrations(host: Host, function: HostFunction) -> Iterator[tuple[int, str]]:
    """Follow constants through registers to each call. Clang makes these calls in one block."""
    values: dict[str | None, int | str | None] = {}
    for instruction in host.instructions(function):
        first, _, second = instruction.operands.partition(", ")
        if instruction.transfers:
            if _name(host, _callee(host, instruction) or values.get(_register(first))) == _REGISTER:
                handle, name = values.get(_HANDLE_REGISTER), values.get(_NAME_REGISTER)
                if (
                    isinstance(handle, int)
                    and isinstance(name, int)
                    and (text := host.string(name))
                ):
                    yield handle, text
            values = {register: values.get(register) for register in _CALLEE_SAVED}
        elif (register := _register(first)) and instruction.mnemonic not in ("push", "cmp", "test"):
            value: int | str | None = None
            if instruction.mnemonic in ("lea", "mov", "movabs"):
                value = instruction.mention or values.get(_register(second))
                if instruction.mention and instruction.mnemonic != "lea" and "[" in second:
                    value = host.pointer(instruction.mention)
            values[register] = value


def _uses(
    host: Host, function: HostFunction, meanings: dict[int, int], stubs: dict[int, int]
) -> dict[int, tuple[Use, int]]:
    """For each handle that a function mentions: what it does with it, and where first."""
    sites: dict[int, int] = {}
    called = set()
    for instruction in host.instructions(function):
        if instruction.mention in meanings:
            sites.setdefault(meanings[instruction.mention], instruction.address)
        called.add(_callee(host, instruction))
    launches = any(_LAUNCH.fullmatch(_name(host, callee)) for callee in called)

    def use(handle: int) -> Use:
        if stubs[handle] == function.address:
            return Use.STUB
        return Use.LAUNCH if launches or stubs[handle] in called else Use.REFERENCE

    return {handle: (use(handle), site) for handle, site in sites.items()}
