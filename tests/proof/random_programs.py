"""Seeded programs made of what compilers do around calls, with odd rules and faults mixed in."""

from random import Random
from typing import NamedTuple

from tests.proof.machines import MACHINES, Machine
from tests.proof.random_idioms import PAIRS, RETURN, VGPRS, Idioms, pair
from tests.proof.random_rules import RULES, Choice

# Rules take turns, so that a short run meets them all. A third of the programs have none.
TURNS = [*RULES, *[None] * (len(RULES) // 2)]


class Draft(NamedTuple):
    seed: int
    machine: Machine
    lines: list[str]
    tables: dict[str, tuple[str, ...]]
    exported_tables: set[str]
    asks_for_resource: bool
    """Whether the kernel's descriptor asks for the stack's buffer resource in s[0:3]."""
    rules: list[str]


def draft(seed):
    name, random = TURNS[seed % len(TURNS)], Random(seed)
    fussy = random.random() < 0.7
    while True:
        w = Writer(random.getrandbits(64), random.choice(MACHINES))
        if name is None or (RULES[name].applies(w) and (RULES[name].bites(w) or not fussy)):
            break
    lines = w.program(name)
    rules = sorted(w.used)
    return Draft(seed, w.machine, lines, w.tables, w.exported_tables, w.asks_for_resource, rules)


class Writer(Idioms):
    def __init__(self, seed, machine):
        super().__init__(seed, machine)
        self.rules, self.used = [], set()
        self.functions, self.level = 0, -1

    def callee(self):
        """A function further down, or now and then this one."""
        deeper = range(self.level + (self.random.random() > 0.03), self.functions)
        names = [f"f{level}" for level in deeper if level >= 0]
        return self.random.choice(names) if names else self.helper()

    def choice(self, first, second):
        return Choice(*self.random.sample(PAIRS, 2), self.pick(*VGPRS), first, second)

    def pointer(self, c):
        """Leave one of two addresses in a pair, by one of the ways that the analysis follows."""
        p, q, v = c.p, c.q, c.v
        one, two, picked = self.address(p, c.first), self.address(q, c.second), self.picked(p, v)
        first, second = self.spread(v, p), self.spread(v, q)
        copy = [f"s_mov_b64 {pair(p)}, {pair(q)}"]
        low, high = (f"s_cselect_b32 s{p + w}, s{p + w}, s{q + w}" for w in (0, 1))
        ways = ["plain", "outside", "copy", "move", "select", "branch", "offset", "table", "spill"]
        ways += ["then", "else", "mask", "callee", "lanes"]
        match self.random.choice(ways * 2 + ["mixed", "trampled", "trampled"]):
            case "outside":
                return self.address(p, "outside")
            case "copy":
                return two + copy
            case "move":
                return [*one, *two, self.compare(), f"s_cmov_b64 {pair(p)}, {pair(q)}"]
            case "select":
                return [*one, *two, self.compare(), high, low]
            case "mixed":
                return [*one, *two, self.compare(), low, self.compare(), high]
            case "branch":
                return one + self.perhaps(self.address(p, c.second))
            case "offset":
                return one + self.moved(p, 64) + self.moved(p, 64, "sub")
            case "table":
                return [
                    *self.address(p, self.table(c.first, c.second, c.second, c.first)),
                    f"s_and_b32 s{q}, s50, {self.pick(1, 1, 3)}",
                    f"s_lshl_b32 s{q}, s{q}, 3",
                    f"s_load_dwordx2 {pair(p)}, {pair(p)}, s{q}",
                ]
            case "spill":
                store, load = self.spill("store", v, 12), self.spill("load", v, 12)
                spilled = self.widened([store, f"v_mov_b32 v{v}, 0", load])
                return two + self.park(v, q) + spilled + self.fetch(p, v)
            case "trampled":  # a callee's prologue uses the same slot
                store, load = (self.widened([self.spill(k, v, 0)]) for k in ("store", "load"))
                call = self.call(
                    self.pick(self.callee(), self.helper([self.spill("store", 20, 0)]))
                )
                return [*two, *self.park(v, q), *store, call, *load, *self.fetch(p, v)]
            case "then":
                return one + two + first + self.divergent(22, second, []) + picked
            case "else":
                return one + two + self.divergent(22, first, second) + picked
            case "mask":
                mask = [f"v_cndmask_b32 v{v + w}, v{v + w}, v{10 + w}, {self.vcc}" for w in (0, 1)]
                return [
                    *one,
                    *two,
                    *first,
                    *self.spread(10, q),
                    self.lane_compare(),
                    *mask,
                    *picked,
                ]
            case "callee":
                before, body = self.pick(([], two + copy), (two, copy), (two + second, picked))
                return [*one, *before, self.call(self.helper(body))]
            case "lanes":
                return two + self.park(v, q) + self.anywhere(self.fetch(p, v))
        return one

    def use(self, way, leak):
        """Get a pointer, and call it or store it where outside code can see it."""
        if not leak:
            c = self.choice(self.callee(), self.pick(self.callee, self.helper)())
            return way(c) + [f"s_swappc_b64 s[30:31], {pair(c.p)}"] * self.pick(1, 1, 1, 2)
        # Nothing else leads to a new helper, so only its escape makes it an entry.
        c = self.choice(self.pick(self.helper, self.helper, self.callee)(), self.helper())
        spread, store = self.spread(c.v, c.p), [self.publish(c.v)]
        if self.random.getrandbits(1):
            return way(c) + spread + self.anywhere(store)
        return way(c) + self.anywhere(spread + store)

    def ruled(self):
        name = self.random.choice(self.rules)
        self.used.add(name)
        return self.use(lambda c: RULES[name].write(self, c), leak=self.random.random() < 0.4)

    def statement(self, depth):
        p, v, label = self.pick(*PAIRS), self.pick(*VGPRS), self.label()
        kinds = ["junk"] * (6 if self.level == self.functions - 1 else 1)
        kinds += ["call"] * 3 + ["direct", "leak"] + ["rule"] * bool(self.rules)
        match self.random.choice(kinds + ["if", "loop", "lanes", "jump"] * (depth < 2)):
            case "call" | "leak" as kind:
                return self.use(self.pointer, leak=kind == "leak")
            case "rule":
                return self.ruled()
            case "direct":
                return [self.call(self.callee())]
            case "if":
                return self.perhaps(self.block(depth))
            case "loop":
                again = ["s_add_u32 s58, s58, 0x70000000", f"s_cbranch_scc1 {label}"]
                return [f"{label}:", *self.block(depth), *again]
            case "lanes":
                return self.divergent(84 + 4 * self.level + 2 * depth, self.block(depth), [])
            case "jump":
                return [*self.address(p, label), f"s_setpc_b64 {pair(p)}", "s_endpgm", f"{label}:"]
        return [self.pick(f"v_mov_b32 v{v}, v20", f"s_mov_b32 s{self.pick(4, 8)}, s50")]

    def block(self, depth):
        return [line for _ in range(self.pick(1, 1, 2)) for line in self.statement(depth + 1)]

    def function(self):
        v = self.pick(40, 40, 41, 44 + self.level, 24 + self.level)
        size = 32 * (self.machine.lanes if self.buffer_stack else 1)
        saved = [(r, 4 + 4 * n) for n, r in enumerate((40, 42)) if r != v]
        prologue = self.widened([self.spill("store", v, 0)])
        prologue += [self.spill("store", *slot) for slot in saved] + self.park(v, 30, 0)
        epilogue = self.fetch(30, v, 0) + [self.spill("load", *slot) for slot in saved]
        epilogue += self.widened([self.spill("load", v, 0)])
        leave = [RETURN]
        if self.random.random() < 0.15:
            leave = [*self.address(16, self.callee()), "s_setpc_b64 s[16:17]"]
        body = [f"s_add_u32 s32, s32, {size}", *self.block(0), f"s_sub_u32 s32, s32, {size}"]
        return prologue + body + epilogue + leave

    def fault(self, labels):
        s, v = self.pick(*PAIRS, 30, 20, 22) + self.pick(0, 1), self.pick(*VGPRS, 41)
        faults = [
            f"s_mov_b32 s{s}, s{self.pick(*PAIRS, 30) + s % 2}",
            f"s_mov_b64 {pair(s & ~1)}, {pair(self.pick(*PAIRS, 30))}",
            f"s_add_u32 s{s}, s{s}, 4",
            f"v_mov_b32 v{v}, s{s}",
            f"v_writelane_b32 v{v}, s{s}, {self.pick(0, 1, 4, 5)}",
            f"s_mov_{self.width} {self.exec}, {self.pick(-1, 1, self.vcc)}",
            self.compare(),
            self.spill("store", v, self.pick(0, 4, 8, 12)),
            f"s_cbranch_scc1 {self.pick(*labels)}",
            f"exported {self.label()}",
        ]
        if self.machine.banked:
            faults += [f"s_set_vgpr_msb {self.pick(0, 1, 0x40, 0x45)}"] * 2
        return self.pick(*faults)

    def kernel(self):
        # Compilers add the wave's offset to the resource, and set the stack pointer.
        setup = self.moved(0, "s15") * (self.buffer_stack and self.pick(0, 1))
        setup += ["s_mov_b32 s32, 0"] * self.pick(0, 1)
        parts = [self.ruled() if self.rules else self.use(self.pointer, False), self.block(0)]
        if self.functions:
            parts.append([self.call("f0")])
        self.random.shuffle(parts)
        return ["kernel main", *setup, *(line for part in parts for line in part), "s_endpgm"]

    def program(self, rule):
        self.rules = [rule] if rule else []
        # Most programs have one rule at most, which a contradiction can then be put down to.
        if rule and self.random.random() < 0.15:
            self.rules += self.random.sample([n for n in RULES if RULES[n].applies(self)], 2)
        self.functions = self.pick(0, 0, 0, 1, 1, 2) if rule else self.pick(1, 1, 2, 2, 3)
        lines = self.kernel()
        for level in range(self.functions):
            self.level = level
            kind = "exported" if self.random.random() < 0.1 else "function"
            lines += [f"{kind} f{self.level}", *self.function()]
        lines += self.helpers
        side = self.label()
        lines.insert(self.random.randrange(1, len(lines)), f"{side}:")
        labels = [side, *(line[:-1] for line in lines if line.endswith(":"))]
        for _ in range(self.pick(0, 0, 1, 2) if self.rules else self.pick(0, 1, 2, 4, 6)):
            position = self.random.randrange(1, len(lines))
            lines.insert(position, self.fault(labels[: self.pick(1, len(labels))]))
        return lines
