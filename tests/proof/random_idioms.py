"""The short runs of instructions that random programs are made of."""

from random import Random

PAIRS = [4, 8, 12, 34, 36]
VGPRS = [2, 6, 40, 42]
RETURN = "s_setpc_b64 s[30:31]"


def pair(first, file="s"):
    return f"{file}[{first}:{first + 1}]"


class Idioms:
    """Writes lines: instructions, `label:` and `kernel|function|exported name`."""

    def __init__(self, seed, machine):
        self.random, self.machine = Random(seed), machine
        self.width = f"b{machine.lanes}"
        self.exec, self.vcc = ("exec", "vcc") if machine.lanes == 64 else ("exec_lo", "vcc_lo")
        self.buffer_stack = not machine.architected and self.random.random() < 0.7
        self.asks_for_resource = self.buffer_stack
        self.labels = 0
        self.helpers = []  # the lines of small functions that keep no frame
        self.tables = {}  # the functions that each table points at
        self.exported_tables = set()

    def pick(self, *choices):
        return self.random.choice(choices)

    def mask(self, first):
        return pair(first) if self.machine.lanes == 64 else f"s{first}"

    def label(self):
        self.labels += 1
        return f"l{self.labels}"

    def helper(self, lines=(), kind="function"):
        name = self.label()
        self.helpers += [f"{kind} {name}", *lines, RETURN]
        return name

    def call(self, name):
        return f"s_call_b64 s[30:31], {name}"

    def anywhere(self, lines):
        """Run lines here, or now and then in a callee."""
        return [self.call(self.helper(lines))] if self.random.random() < 0.2 else lines

    def perhaps(self, lines):
        """Run lines on some runs."""
        skip = self.label()
        return [self.compare(), f"s_cbranch_scc1 {skip}", *lines, f"{skip}:"]

    def table(self, *functions):
        name = self.label()
        self.tables[name] = functions
        return name

    def address(self, first, label):
        low, high = f"s{first}", f"s{first + 1}"
        far = label == "outside"
        return [
            f"s_getpc_b64 {pair(first)}",
            f"s_add_u32 {low}, {low}, " + ("0" if far else f"{label}@rel32@lo+4"),
            f"s_addc_u32 {high}, {high}, " + ("2" if far else f"{label}@rel32@hi+12"),
        ]

    def moved(self, first, amount, op="add"):
        low, high, carrying = f"s{first}", f"s{first + 1}", {"add": "addc", "sub": "subb"}[op]
        return [f"s_{op}_u32 {low}, {low}, {amount}", f"s_{carrying}_u32 {high}, {high}, 0"]

    def spill(self, kind, register, offset):
        if self.buffer_stack:
            return f"buffer_{kind}_dword v{register}, off, s[0:3], s32 offset:{offset}"
        order = f"off, v{register}" if kind == "store" else f"v{register}, off"
        return f"scratch_{kind}_dword {order}, s32 offset:{offset}"

    def widened(self, lines):
        """Run lines for all lanes, or now and then for the active or the inactive ones."""
        how = self.random.choice(["or"] * 10 + ["xor", "and"])
        save = f"s_{how}_saveexec_{self.width} {self.mask(20)}, -1"
        return [save, *lines, f"s_mov_{self.width} {self.exec}, {self.mask(20)}"]

    def under(self, mask, lines):
        move, saved = f"s_mov_{self.width}", self.mask(24)
        enter = [f"{move} {saved}, {self.exec}", f"{move} {self.exec}, {mask}"]
        return [*enter, *lines, f"{move} {self.exec}, {saved}"]

    def compare(self):
        return f"s_cmp_lt_u32 s{self.random.randrange(50, 54)}, s{self.random.randrange(54, 58)}"

    def lane_compare(self):
        return f"v_cmp_lt_u32 {self.vcc}, v{self.random.randrange(20, 23)}, v23"

    def divergent(self, saved, then, otherwise):
        width, mask, middle, end = self.width, self.mask(saved), self.label(), self.label()
        return [
            *(self.lane_compare(), f"s_and_saveexec_{width} {mask}, {self.vcc}"),
            *(f"s_xor_{width} {mask}, {self.exec}, {mask}", f"s_cbranch_execz {middle}"),
            *(*then, f"{middle}:", f"s_andn2_saveexec_{width} {mask}, {mask}"),
            *(f"s_cbranch_execz {end}", *otherwise, f"{end}:"),
            f"s_or_{width} {self.exec}, {self.exec}, {mask}",
        ]

    def spread(self, v, first):
        """Copy a pair to the active lanes of two VGPRs."""
        return [f"v_mov_b32 v{v + w}, s{first + w}" for w in (0, 1)]

    def picked(self, first, v):
        return [f"v_readfirstlane_b32 s{first + w}, v{v + w}" for w in (0, 1)]

    def park(self, v, first, lane=4):
        """Copy a pair to two lanes of one VGPR."""
        return [f"v_writelane_b32 v{v}, s{first + w}, {lane + w}" for w in (0, 1)]

    def fetch(self, first, v, lane=4):
        return [f"v_readlane_b32 s{first + w}, v{v}, {lane + w}" for w in (0, 1)]

    def publish(self, v):
        return f"global_store_dwordx2 v[0:1], {pair(v, 'v')}, off"
