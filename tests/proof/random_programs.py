"""Seeded programs made of what compilers do around calls, with faults sprinkled in."""

from random import Random

PAIRS = [4, 8, 12, 34, 36]
VGPRS = [2, 6, 40, 42]
FUNCTIONS = 4
TABLE = ("f2", "f3", "f3", "f1")


def pair(first):
    return f"s[{first}:{first + 1}]"


class Writer:
    """Writes one program as lines: instructions, `label:` and `kernel|function|exported name`."""

    def __init__(self, seed, target):
        self.random, self.target = Random(seed), target
        self.wave_size = 64 if target == "gfx942" else 32
        self.exec = "exec" if self.wave_size == 64 else "exec_lo"
        self.vcc = "vcc" if self.wave_size == 64 else "vcc_lo"
        self.labels = 0
        self.level = 0

    def mask(self, first):
        return pair(first) if self.wave_size == 64 else f"s{first}"

    def label(self):
        self.labels += 1
        return f"l{self.labels}"

    def callee(self):
        return f"f{self.random.randrange(min(self.level + 1, FUNCTIONS - 1), FUNCTIONS)}"

    def address(self, first, label):
        low, high = f"s{first}", f"s{first + 1}"
        far = label == "outside"
        return [
            f"s_getpc_b64 {pair(first)}",
            f"s_add_u32 {low}, {low}, " + ("0" if far else f"{label}@rel32@lo+4"),
            f"s_addc_u32 {high}, {high}, " + ("2" if far else f"{label}@rel32@hi+12"),
        ]

    def spill(self, kind, register, offset):
        if self.target == "gfx1030":
            return f"buffer_{kind}_dword v{register}, off, s[0:3], s32 offset:{offset}"
        size = "dword" if self.target == "gfx942" else "b32"
        order = f"off, v{register}" if kind == "store" else f"v{register}, off"
        return f"scratch_{kind}_{size} {order}, s32 offset:{offset}"

    def widened(self, lines):
        """Run lines for all lanes, or for the active or the inactive ones."""
        how = self.random.choice(["or"] * 4 + ["xor", "and"])
        save = f"s_{how}_saveexec_b{self.wave_size} {self.mask(20)}, -1"
        return [save, *lines, f"s_mov_b{self.wave_size} {self.exec}, {self.mask(20)}"]

    def compare(self):
        return f"s_cmp_lt_u32 s{self.random.randrange(50, 54)}, s{self.random.randrange(54, 58)}"

    def lane_compare(self):
        return f"v_cmp_lt_u32 {self.vcc}, v{self.random.randrange(20, 23)}, v23"

    def divergent(self, saved, then, otherwise):
        width, mask, middle, end = self.wave_size, self.mask(saved), self.label(), self.label()
        return [
            *(self.lane_compare(), f"s_and_saveexec_b{width} {mask}, {self.vcc}"),
            *(f"s_xor_b{width} {mask}, {self.exec}, {mask}", f"s_cbranch_execz {middle}"),
            *(*then, f"{middle}:", f"s_andn2_saveexec_b{width} {mask}, {mask}"),
            *(f"s_cbranch_execz {end}", *otherwise, f"{end}:"),
            f"s_or_b{width} {self.exec}, {self.exec}, {mask}",
        ]

    def to_lanes(self, v, first):
        return [f"v_mov_b32 v{v + w}, s{first + w}" for w in (0, 1)]

    def pointer(self, p):
        """Leave a callee's address in a pair, by one of the ways that the analysis follows."""
        random = self.random
        q, v = random.choice([r for r in PAIRS if r != p]), random.choice(VGPRS)
        one, two = self.address(p, self.callee()), self.address(q, self.callee())
        picked = [f"v_readfirstlane_b32 s{p + w}, v{v + w}" for w in (0, 1)]
        skip = self.label()
        ways = [
            one,
            self.address(p, "outside"),
            [*two, f"s_mov_b64 {pair(p)}, {pair(q)}"],
            [*one, *two, self.compare(), f"s_cmov_b64 {pair(p)}, {pair(q)}"],
            [*one, *two, self.compare()]
            + [f"s_cselect_b32 s{p + w}, s{p + w}, s{q + w}" for w in (1, 0)],
            [*one, self.compare(), f"s_cbranch_scc1 {skip}", *self.address(p, "f3"), f"{skip}:"],
            [
                *one,
                f"s_add_u32 s{p}, s{p}, 64",
                f"s_addc_u32 s{p + 1}, s{p + 1}, 0",
                f"s_sub_u32 s{p}, s{p}, 64",
                f"s_subb_u32 s{p + 1}, s{p + 1}, 0",
            ],
            [
                *self.address(p, "table"),
                f"s_and_b32 s{q}, s50, {random.choice([1, 1, 3])}",
                f"s_lshl_b32 s{q}, s{q}, 3",
                f"s_load_dwordx2 {pair(p)}, {pair(p)}, s{q}",
            ],
            [*two, *(f"v_writelane_b32 v{v}, s{q + w}, {4 + w}" for w in (0, 1))]
            + self.widened(
                [self.spill("store", v, 8), f"v_mov_b32 v{v}, 0", self.spill("load", v, 8)]
            )
            + [f"v_readlane_b32 s{p + w}, v{v}, {4 + w}" for w in (0, 1)],
            [
                *one,
                *two,
                *self.to_lanes(v, p),
                *self.divergent(22, self.to_lanes(v, q), []),
                *picked,
            ],
            [*one, *two, *self.divergent(22, self.to_lanes(v, p), self.to_lanes(v, q)), *picked],
            [*one, *two, *self.to_lanes(v, p), *self.to_lanes(10, q), self.lane_compare()]
            + [f"v_cndmask_b32 v{v + w}, v{v + w}, v{10 + w}, {self.vcc}" for w in (0, 1)]
            + picked,
        ]
        low, high = (f"s_cselect_b32 s{p + w}, s{p + w}, s{q + w}" for w in (0, 1))
        mixed = [*one, *two, self.compare(), low, self.compare(), high]
        # The callee's prologue uses the same slot.
        trampled = [*two, *(f"v_writelane_b32 v{v}, s{q + w}, {4 + w}" for w in (0, 1))]
        trampled += [*self.widened([self.spill("store", v, 0)]), "s_call_b64 s[30:31], f3"]
        trampled += self.widened([self.spill("load", v, 0)])
        trampled += [f"v_readlane_b32 s{p + w}, v{v}, {4 + w}" for w in (0, 1)]
        return random.choice([mixed, trampled] if random.random() < 0.08 else ways)

    def statement(self, depth):
        random = self.random
        p, v, label = random.choice(PAIRS), random.choice(VGPRS), self.label()
        call = f"s_swappc_b64 s[30:31], {pair(p)}"
        kinds = (
            ["junk"] if self.level == FUNCTIONS - 1 else ["call"] * 3 + ["junk", "direct", "leak"]
        )
        match random.choice(kinds + ["if", "loop", "lanes", "jump"] * (depth < 2)):
            case "call":
                return self.pointer(p) + [call] * random.choice([1, 1, 2])
            case "direct":
                return [f"s_call_b64 s[30:31], {self.callee()}"]
            case "leak":
                store = f"global_store_dwordx2 v[0:1], v[{v}:{v + 1}], off"
                return [*self.pointer(p), *self.to_lanes(v, p), store]
            case "if":
                return [self.compare(), f"s_cbranch_scc1 {label}", *self.block(depth), f"{label}:"]
            case "loop":
                again = ["s_add_u32 s58, s58, 0x70000000", f"s_cbranch_scc1 {label}"]
                return [f"{label}:", *self.block(depth), *again]
            case "lanes":
                return self.divergent(64 + 4 * self.level + 2 * depth, self.block(depth), [])
            case "jump":
                return [*self.address(p, label), f"s_setpc_b64 {pair(p)}", "s_endpgm", f"{label}:"]
        return [random.choice([f"v_mov_b32 v{v}, v20", f"s_mov_b32 s{random.choice([4, 8])}, s50"])]

    def block(self, depth):
        count = self.random.randint(1, 2)
        return [line for _ in range(count) for line in self.statement(depth + 1)]

    def function(self):
        random = self.random
        v = random.choice([40, 40, 41, 44 + self.level, 24 + self.level])
        size = 32 * (self.wave_size if self.target == "gfx1030" else 1)
        prologue = self.widened([self.spill("store", v, 0)])
        prologue += [self.spill("store", r, 4 + 4 * n) for n, r in enumerate({40, 42} - {v})]
        prologue += [f"v_writelane_b32 v{v}, s{30 + w}, {w}" for w in (0, 1)]
        epilogue = [f"v_readlane_b32 s{30 + w}, v{v}, {w}" for w in (1, 0)]
        epilogue += [self.spill("load", r, 4 + 4 * n) for n, r in enumerate({40, 42} - {v})]
        epilogue += self.widened([self.spill("load", v, 0)])
        leave = ["s_setpc_b64 s[30:31]"]
        if self.level < FUNCTIONS - 1 and random.random() < 0.2:
            leave = [*self.address(16, self.callee()), "s_setpc_b64 s[16:17]"]
        body = [f"s_add_u32 s32, s32, {size}", *self.block(0), f"s_sub_u32 s32, s32, {size}"]
        return prologue + body + epilogue + leave

    def fault(self, labels):
        random = self.random
        s, v = (
            random.choice([*PAIRS, 30, 20, 22]) + random.randrange(2),
            random.choice([*VGPRS, 41]),
        )
        faults = [
            f"s_mov_b32 s{s}, s{random.choice([*PAIRS, 30]) + s % 2}",
            f"s_mov_b64 {pair(s & ~1)}, {pair(random.choice([*PAIRS, 30]))}",
            f"s_add_u32 s{s}, s{s}, 4",
            f"v_mov_b32 v{v}, s{s}",
            f"v_writelane_b32 v{v}, s{s}, {random.choice([0, 1, 4, 5])}",
            f"s_mov_b{self.wave_size} {self.exec}, {random.choice([-1, 1, self.vcc])}",
            self.compare(),
            self.spill("store", v, random.choice([0, 4, 8])),
            f"s_cbranch_scc1 {random.choice(labels)}",
            f"exported {self.label()}",
        ]
        if self.target == "gfx1250":
            faults += [f"s_set_vgpr_msb {random.choice([0, 1, 0x40, 0x45])}"] * 2
        return random.choice(faults)

    def program(self):
        self.level = -1
        lines = ["kernel main", *self.block(0), *self.block(-1), "s_endpgm"]
        for self.level in range(FUNCTIONS):
            kind = "exported" if self.random.random() < 0.1 else "function"
            lines += [f"{kind} f{self.level}", *self.function()]
        lines.insert(self.random.randrange(1, len(lines)), "side:")
        labels = ["side", *(line[:-1] for line in lines if line.endswith(":"))]
        for _ in range(self.random.choice([0, 1, 2, 4, 8])):
            position = self.random.randrange(1, len(lines))
            lines.insert(position, self.fault(labels[: self.random.choice([1, len(labels)])]))
        return lines
