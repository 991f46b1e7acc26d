"""A function's bitwise chains, for people."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gfxflow.api.records import Records
from gfxflow.api.selection import parse_address
from gfxflow.errors import SelectionError
from gfxflow.machine.register_names import parse_registers
from gfxflow.machine.registers import register_name
from gfxflow.symbolic.chains import Chain, check_chain
from gfxflow.view.text import listed, printable


@dataclass(frozen=True, repr=False)
class FormulaCheck:
    """Whether a bitwise chain equals a formula on all inputs. It is true if so."""

    address: int
    register: str
    formula: str
    """What the chain computes."""
    inputs: Mapping[str, str]
    """What each letter stands for."""
    counterexample: Mapping[str, int] | None
    values: tuple[int, int] | None
    """The chain's value on the counterexample, and the given formula's."""

    def __bool__(self) -> bool:
        return self.counterexample is None

    def __repr__(self) -> str:
        text = f"{self.register} at {self.address:#x} is {self.formula}"
        text += f", where {_legend(self.inputs)}" * bool(self.inputs)
        if self.counterexample is None or self.values is None:
            return f"equal: {text}"
        given = ", ".join(f"{name} = {value:#x}" for name, value in self.counterexample.items())
        return (
            f"different: {text}. With {given or 'any inputs'} it is {self.values[0]:#x}, "
            f"and the formula gives {self.values[1]:#x}"
        )


def chain_records(chains: Sequence[Chain]) -> Records:
    rows = [_row(chain) for chain in chains if chain.result.is_last]
    return Records.of("address register formula inputs table instructions flag ignored", rows)


def _row(chain: Chain) -> tuple[object, ...]:
    result, function = chain.result, chain.function
    return (
        *(chain.address, result.register, function.formula, _legend(chain.inputs)),
        None if (bits := function.bits) is None else hex(bits),
        result.length,
        "constant" if function.is_constant else "ignores-input" if function.ignored else None,
        function.ignored,
    )


def check_formula(
    chains: Sequence[Chain],
    formula: str,
    address: int | str | None,
    register: str | None,
    where: str,
) -> FormulaCheck:
    ends = [chain for chain in chains if chain.result.is_last]
    found = list(chains if address is not None else ends)
    if address is not None:
        wanted = parse_address(address, where)
        found = [chain for chain in found if chain.address == wanted]
    if register is not None:
        names = [register_name(number) for number in parse_registers(register)]
        found = [chain for chain in found if chain.result.register in names]
    if len(found) != 1:
        choices = listed((f"{c.address:#x} ({c.result.register})" for c in found or ends), 12)
        problem = f"{len(found):,} bitwise chains match" if found else "no bitwise chain matches"
        advice = f"choose an address and register from {choices}" if choices else "there is none"
        raise SelectionError(printable(f"{where}: {problem}; {advice}"))
    chain = found[0]
    fault = check_chain(chain, formula)
    values = (fault.chain_value, fault.formula_value) if fault else None
    inputs = fault.inputs if fault else None
    register, computed = chain.result.register, chain.function.formula
    return FormulaCheck(chain.address, register, computed, chain.inputs, inputs, values)


def _legend(inputs: Mapping[str, str]) -> str:
    return ", ".join(f"{letter} = {text}" for letter, text in inputs.items())
