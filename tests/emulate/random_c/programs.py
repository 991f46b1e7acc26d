"""Seeded random kernels in C, free of races and of undefined behaviour.

A work-item writes each value that it assigns to a slot of its own, so that a wrong one is seen
where it arises. Each slot of the totals takes one atomic operation, whose order does not matter.
"""

import math
import random
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tests.emulate.random_c.expressions import Expressions, Variable
from tests.emulate.random_c.values import (
    FLOATS,
    INTEGERS,
    REGISTER_ARRAYS,
    SCALARS,
    U32,
    VECTORS,
    Type,
    literal,
    number,
)

INPUTS = 64  # of each type
SLOT_BYTES = 16
_INPUT_TYPES = sorted(set(SCALARS), key=lambda type: (-type.bits, type.kind))
INPUT_DECLARATION = (
    f"enum {{ INPUTS = {INPUTS} }};\n"
    f"typedef struct {{ {' '.join(f'{type} {type}s[INPUTS];' for type in _INPUT_TYPES)} }} Inputs;"
)

_BLOCKS = [(64, 1, 1), (70, 1, 1), (33, 1, 1), (128, 1, 1), (9, 8, 1), (5, 3, 2), (7, 5, 3)]
_GRIDS = [(1, 1, 1), (2, 1, 1), (3, 1, 1), (1, 2, 1), (2, 2, 1), (1, 1, 2), (1, 2, 2)]
_WORDS = [type for type in INTEGERS if type.bits >= 32]
_COMMUTING = [f"fetch_{name}" for name in ("add", "sub", "and", "or", "xor", "min", "max")]
_CONTEXT = "const Inputs *in, u32 id, u32 group_id"
_PASSED = "in, id, group_id"
_STATEMENTS = 5


class Program(NamedTuple):
    seed: int
    source: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    inputs: np.ndarray
    scalars: list[np.generic]
    """The arguments that follow the inputs, the slots and the totals."""
    slots: list[Type]
    totals: list[Type]

    @property
    def name(self):
        return f"program{self.seed}"

    @property
    def items(self):
        return math.prod(self.grid) * math.prod(self.block)


def program(seed):
    return _Writer(seed).program()


def input_values(rng):
    columns = [np.array([number(rng, type) for _ in range(INPUTS)]) for type in _INPUT_TYPES]
    return np.concatenate([column.view(np.uint8) for column in columns])


class _Writer(Expressions):
    def __init__(self, seed):
        super().__init__(random.Random(seed))
        self._seed, self._names = seed, 0
        self._grid, self._block = self.rng.choice(_GRIDS), self.rng.choice(_BLOCKS)
        self._definitions, self._lines = [], []
        self._slots, self._totals = [], []
        self._in_kernel, self._in_step, self._in_loop, self._depth = True, True, False, 0

    def program(self):
        rng = self.rng
        types = [rng.choice(SCALARS) for _ in range(rng.randint(1, 6))]
        given = [Variable(self._name("s"), type, is_uniform=True) for type in types]
        self._start(given)
        self._say("u32 size = BLOCK(x) * BLOCK(y) * BLOCK(z);")
        self._say("u32 local = ITEM(x) + BLOCK(x) * (ITEM(y) + BLOCK(y) * ITEM(z));")
        self._say("u32 group_id = GROUP(x) + GRID(x) * (GROUP(y) + GRID(y) * GROUP(z));")
        self._say("u32 id = group_id * size + local;")
        self._say("Slot *own = slots + id * SLOTS;")
        self._declare()
        for _ in range(_STATEMENTS):
            self._statement()
        if rng.random() < 0.3:
            self._say(f"if ({self.condition(0)}) return;")
        self._assign()
        parameters = "".join(f", {each.type} {each.name}" for each in given)
        head = (
            f"KERNEL(program{self._seed}, const Inputs *in, Slot *slots, Slot *totals{parameters})"
        )
        body = [f"    enum {{ SLOTS = {len(self._slots)} }};", *self._lines]
        source = "\n".join([*self._definitions, head + " {", *body, "}", ""])
        scalars = [number(rng, type) for type in types]
        launch = self._grid, self._block, input_values(rng), scalars
        return Program(self._seed, source, *launch, self._slots, self._totals)

    def _name(self, letter):
        self._names += 1
        return f"{letter}{self._names}"

    def _global_name(self, word):
        return f"{self._name(word)}_of_{self._seed}"

    def _say(self, line):
        self._lines.append("    " * (self._depth + 1) + line)

    def _start(self, parameters):
        self.scope = [Variable("id", U32), Variable("group_id", U32, is_uniform=True), *parameters]

    def _any_type(self):
        return self.rng.choice(VECTORS if self.rng.random() < 0.25 else SCALARS)

    def _show(self, type, value):
        if self._in_kernel:
            self._say(f"*({type} *)&own[{len(self._slots)}] = {value};")
            self._slots.append(type)

    def _define(self, type, value):
        name = self._name("v")
        self._say(f"{type} {name} = {value};")
        self._show(type, name)
        self.scope.append(Variable(name, type, is_writable=True))

    @contextmanager
    def _nested(self, head, *, uniform=False, loop=None, tail="}"):
        """Barriers stand only where all work-items keep in step."""
        saved = self._in_step, self._in_loop, list(self.scope)
        self._say(head + " {")
        self._in_step &= uniform
        self._in_loop = self._in_loop if loop is None else loop
        self._depth += 1
        yield
        self._depth -= 1
        self._say(tail)
        self._in_step, self._in_loop, self.scope = saved

    def _statement(self):
        kinds = [self._declare, self._assign, self._assign]
        if self._depth < 2:
            kinds += [self._branch, self._loop, self.rng.choice([self._switch, self._array])]
        if self._in_loop:
            kinds += [self._leave] * 2
        if self._in_kernel:
            kinds += [self.rng.choice([self._call, self._call_through_table, self._recurse])]
            kinds += [self.rng.choice([self._atomic_total, self._atomic_own, self._generic])]
        if self._in_kernel and self._in_step:
            kinds += [self.rng.choice([self._exchange, self._exchange, self._atomic_shared])]
        self.rng.choice(kinds)()

    def _body(self):
        if self.rng.random() < 0.6:
            self._statement()
        self._assign()

    def _declare(self):
        type = self._any_type()
        self._define(type, self.value(type, 2))

    def _assign(self):
        variable = self.rng.choice([each for each in self.scope if each.is_writable])
        type, place = variable.type, self.place(variable, self.rng.random() < 0.3)
        # Adding keeps what earlier turns of a loop gave.
        is_sum = type.kind != "f" and self.rng.random() < 0.5
        self._say(f"{place} {'+=' if is_sum else '='} {self.value(type, self.rng.randint(1, 2))};")
        self._show(type, self.place(variable))

    def _branch(self):
        uniform = self.rng.random() < 0.3
        with self._nested(f"if ({self.condition(1, uniform)})", uniform=uniform):
            self._body()
        if self.rng.random() < 0.5:
            with self._nested("else", uniform=uniform):
                self._body()

    def _loop(self):
        uniform, counter = self.rng.random() < 0.4, self._name("k")
        turns = f"{self.value(U32, 0, uniform)} % 3 + {self.rng.randrange(2)}"
        head = f"for (u32 {counter} = {turns}; {counter}--;)"
        with self._nested(head, uniform=uniform, loop=not uniform):
            self.scope.append(Variable(counter, U32, is_uniform=uniform))
            self._body()

    def _leave(self):
        self._say(f"if ({self.condition(0)}) {self.rng.choice(['break', 'continue'])};")

    def _switch(self):
        with self._nested(f"switch ({self.value(U32, 0)} % 6)"):
            for label in [*(f"case {n}:" for n in self.rng.sample(range(6), 2)), "default:"]:
                with self._nested(label, tail=self.rng.choice(["}", "} break;", "} break;"])):
                    self._assign()

    def _array(self):
        """A constant table, a private array, or a vector that is indexed in its registers."""
        rng, kind = self.rng, self.rng.choice(["table", "private", "private", "registers"])
        name, vector = self._global_name(kind), rng.choice(REGISTER_ARRAYS)
        type = vector.element if kind == "registers" else rng.choice(SCALARS)
        length = vector.count if kind == "registers" else rng.choice([3, 5, 8, 12])
        items = f"{{{', '.join(literal(rng, type) for _ in range(length))}}}"
        array = Variable(name + "[{}]", type, kind == "table", kind != "table", length)
        if kind == "table":
            self._definitions.append(f"static const {type} {name}[] = {items};")
        else:
            self._say(
                f"{vector} {name} = {items};"
                if kind == "registers"
                else f"{type} {name}[] = {items};"
            )
            for _ in range(2):
                self._say(f"{self.place(array, rng.random() < 0.5)} = {self.value(type, 0)};")
        self.scope.append(array)
        self._define(type, self.place(array, rng.random() < 0.4))

    @contextmanager
    def _function(self, head, parameters):
        """Its `group_id` is uniform, though the compiler cannot know."""
        saved = self.scope, self._lines, self._depth, self._in_loop
        self._lines, self._depth, self._in_loop, self._in_kernel = [], 0, False, False
        self._start(parameters)
        yield
        self._definitions.append("\n".join([f"FUNCTION {head} {{", *self._lines, "}"]))
        self.scope, self._lines, self._depth, self._in_loop = saved
        self._in_kernel = True

    def _plain_function(self, result, types, statements):
        name = self._global_name("function")
        parameters = [Variable(self._name("p"), type, is_writable=True) for type in types]
        listed = ", ".join(f"{each.type} {each.name}" for each in parameters)
        with self._function(f"{result} {name}({_CONTEXT}, {listed})", parameters):
            for _ in range(statements):
                self._statement()
            self._say(f"return {self.value(result, 1)};")
        return name

    def _arguments(self, types):
        return ", ".join([_PASSED, *(self.value(type, 0) for type in types)])

    def _call(self):
        result = self._any_type()
        types = [result, *(self._any_type() for _ in range(self.rng.randrange(3)))]
        self._define(result, f"{self._plain_function(result, types, 1)}({self._arguments(types)})")

    def _call_through_table(self):
        type, table = self._any_type(), self._global_name("functions")
        names = [self._plain_function(type, [type], 0) for _ in range(2)]
        self._definitions.append(
            f"static __typeof__({names[0]}) *const {table}[] = {{{', '.join(names)}}};"
        )
        self._define(type, f"{table}[{self.value(U32, 0)} % 2]({self._arguments([type])})")

    def _recurse(self):
        type, name = self.rng.choice(SCALARS), self._global_name("recursive")
        parameters = [Variable("x", type), Variable("left", U32)]
        with self._function(f"{type} {name}({_CONTEXT}, {type} x, u32 left)", parameters):
            self._say("if (!left) return x;")
            self._say(f"{type} y = {name}({_PASSED}, {self.value(type, 1)}, left - 1);")
            self._say(f"return ({type})(x - y);")
        self._define(type, f"{name}({self._arguments([type])}, {self.value(U32, 0)} % 3)")

    def _shared(self, type, length):
        name = self._global_name("shared")
        self._definitions.append(f"SHARED {type} {name}[{length}];")
        return name

    def _own_cells(self, type):
        """Return places in LDS and in global memory that only this work-item touches."""
        shared = f"{self._shared(type, math.prod(self._block))}[local]"
        self._say(f"{shared} = {self.value(type, 0)};")
        self._show(type, self.value(type, 0))
        return shared, f"*({type} *)&own[{len(self._slots) - 1}]"

    def _generic(self):
        """One pointer leads to LDS, scratch or global memory, by work-item."""
        type, name, private = self._any_type(), self._global_name("through"), self._name("v")
        with self._function(f"void {name}({_CONTEXT}, {type} *p)", [Variable("(*p)", type)]):
            self._say(f"*p += {self.value(type, 1)};")
        shared, in_slot = self._own_cells(type)
        self._say(f"{type} {private} = {self.value(type, 0)};")
        # With `&&` or `||` in this choice, clang 22 leaves some lanes the wrong pointer.
        others = f"{self.value(U32, 0)} & 1 ? &{private} : &{in_slot}"
        self._say(f"{name}({_PASSED}, id % 3 == 1 ? ({type} *)&{shared} : {others});")
        self._define(type, shared)
        self._define(type, private)

    def _exchange(self):
        type = self._any_type()
        shared = self._shared(type, math.prod(self._block) + 1)
        self._say(f"{shared}[local] = {self.value(type, 1)};")
        self._say(f"if (local == 0) {shared}[size] = {self.value(type, 0)};")
        self._say("BARRIER();")
        index = self._name("k")
        self._say(f"u32 {index} = {self.value(U32, 0)} % {math.prod(self._block)};")
        self._define(type, f"{shared}[{index}] - {shared}[{index} + 1]")
        self._say("BARRIER();")

    def _commuting(self):
        """Return a type, an operation and its operand. Small whole floats add up exactly."""
        if self.rng.random() < 0.2:
            type = self.rng.choice([type for type in FLOATS if type.bits >= 32])
            name = self.rng.choice(["fetch_add", "fetch_add", "fetch_min", "fetch_max"])
            return type, name, f"({type})(i8){self.value(U32, 0)}"
        type = self.rng.choice(_WORDS)
        return type, self.rng.choice(_COMMUTING), self.value(type, 1)

    def _atomic_total(self):
        type, name, operand = self._commuting()
        # Floats often take a loop, in which one lane wins at a time; so only some take part.
        guard = "if (id % 16 == 3) " if type.kind == "f" else ""
        index = self.rng.choice(["0", "id % 2"])
        self._say(
            f"{guard}ATOMIC({name}, ({type} *)&totals[{len(self._totals)}] + {index}, {operand});"
        )
        self._totals.append(type._replace(count=2))

    def _atomic_shared(self):
        type, name, operand = self._commuting()
        shared, index = self._shared(type, 2), self.rng.choice(["0", "local % 2"])
        self._say(f"if (local < 2) {shared}[local] = (i8){self.value(U32, 0)};")
        self._say("BARRIER();")
        guard = "local % 8 == 3" if type.kind == "f" else self.condition(0)
        self._say(f"if ({guard}) ATOMIC({name}, &{shared}[{index}], {operand});")
        self._say("BARRIER();")
        self._define(type, f"{shared}[{index}]")
        self._say("BARRIER();")

    def _atomic_own(self):
        """What an atomic returns is certain only where nobody else writes."""
        rng, type = self.rng, self.rng.choice(INTEGERS)
        cell, operand = rng.choice(self._own_cells(type)), self.value(type, 0)
        if rng.random() < 0.3:
            expected = f"({type})({cell} ^ id % 2)"
            self._define(type, f"COMPARE_AND_SWAP(&{cell}, {expected}, {operand})")
        else:
            self._define(
                type, f"ATOMIC({rng.choice([*_COMMUTING, 'exchange_n'])}, &{cell}, {operand})"
            )
        self._define(type, cell)
