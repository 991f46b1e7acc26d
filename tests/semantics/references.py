"""What integer instructions compute, written from the manuals' descriptions on plain numbers.

AMD's pseudocode witnesses every opcode. These add SDWA, halves, constants and gfx1250.

The sources a, b and c are in registers 4, 6 and 8, and the destination d in register 0. The
carry k is SCC or a bit of s[10:11], and e is exec. A function gives the destination's value, or
that and a flag (SCC, or a bit of s[2:3]), or those and exec. None stands for no result.
"""

import operator
from typing import NamedTuple

WORD = 2**32 - 1


class Case(NamedTuple):
    target: str
    text: str
    function: object


CASES: list[Case] = []


def signed(value, bits=32):
    value %= 2**bits
    return value - 2**bits if value >= 2 ** (bits - 1) else value


def case(op, operands, function, target="gfx950"):
    """An operand is a file and a role, such as `va`, in capitals for a pair; or else literal."""

    def operand(word):
        if len(word) != 2 or word[0] not in "svSV" or word[1] not in "dabc":
            return word
        first = {"d": 0, "a": 4, "b": 6, "c": 8}[word[1]]
        return f"{word[0]}{first}" if word.islower() else f"{word[0].lower()}[{first}:{first + 1}]"

    operands, _, modifiers = operands.partition(" | ")
    text = f"{op} {', '.join(map(operand, operands.split()))} {modifiers}"
    CASES.append(Case(target, text.strip(), function))


def nonzero(function, bits):
    return lambda x: (function(x), function(x) % 2**bits != 0)


def field(word, start, width, is_signed):
    bits = (signed(word) if is_signed else word) // 2**start % 2**width
    return signed(bits, width) if is_signed and width else bits


def permuted(x):
    data = (x.a << 32 | x.b).to_bytes(8, "little")
    signs = [0xFF * (data[n] >= 0x80) for n in (1, 3, 5, 7)]
    choices = [*data, *signs, 0, *[0xFF] * 243]
    return int.from_bytes(bytes(choices[n] for n in x.c.to_bytes(4, "little")), "little")


def looked_up(table, a, b, c):
    rows = (4 * (a >> n & 1) + 2 * (b >> n & 1) + (c >> n & 1) for n in range(32))
    return sum((table >> row & 1) << n for n, row in enumerate(rows))


def replaced(word, low, bits, value):
    return word - (word >> low) % 2**bits * 2**low + value % 2**bits * 2**low


LOGIC = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "andn2": lambda a, b: a & ~b,
    "orn2": lambda a, b: a | ~b,
    "nand": lambda a, b: ~a | ~b,
    "nor": lambda a, b: ~a & ~b,
    "xnor": lambda a, b: ~a ^ b,
}
EXEC_LOGIC = LOGIC | {"andn1": lambda a, e: e & ~a, "orn1": lambda a, e: e | ~a}
RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def scalar_cases(bits, d, a, b, target):
    for name, f in LOGIC.items():
        case(f"s_{name}_b{bits}", f"{d} {a} {b}", nonzero(lambda x, f=f: f(x.a, x.b), bits))
    for name, f in EXEC_LOGIC.items():
        new = nonzero(lambda x, f=f: f(x.a, x.e), bits)
        saving = f"s_{name}_saveexec_b{bits}"
        case(saving, f"{d} {a}", lambda x, new=new: (x.e, *new(x)[::-1]), target)
        if name.startswith("andn"):
            writing = f"s_{name}_wrexec_b{bits}"
            case(writing, f"{d} {a}", lambda x, new=new: (*new(x), new(x)[0]), target)
    case(f"s_not_b{bits}", f"{d} {a}", nonzero(lambda x: -1 - x.a, bits))
    case(f"s_mov_b{bits}", f"{d} {a}", lambda x: x.a)
    case(f"s_cmov_b{bits}", f"{d} {a}", lambda x: x.a if x.k else x.d)
    case(f"s_cselect_b{bits}", f"{d} {a} {b}", lambda x: x.a if x.k else x.b)
    case(f"s_bitcmp0_b{bits}", f"{a} sb", lambda x: (None, not x.a & 2 ** (x.b % bits)))
    case(f"s_bitcmp1_b{bits}", f"{a} sb", lambda x: (None, x.a & 2 ** (x.b % bits) > 0))
    for name, f in {
        "lshl_b": lambda a, n: a * 2 ** (n % bits),
        "lshr_b": lambda a, n: a // 2 ** (n % bits),
        "ashr_i": lambda a, n: signed(a, bits) // 2 ** (n % bits),
    }.items():
        case(f"s_{name}{bits}", f"{d} {a} sb", nonzero(lambda x, f=f: f(x.a, x.b), bits))
        vector = f"{d} sa {b}".replace("s", "v").replace("S", "V")
        case(f"v_{name.replace('_', 'rev_')}{bits}", vector, lambda x, f=f: f(x.b, x.a))


def comparison_cases(name, holds, kind, bits):
    def number(value):
        return signed(value, bits) if kind == "i" else value

    def flag(x):
        return None, holds(number(x.a), number(x.b))

    sources, scalar = "va vb" if bits == 32 else "Va Vb", name.replace("ne", "lg")
    case(f"v_cmp_{name}_{kind}{bits}", f"s[2:3] {sources}", flag)
    case(f"v_cmpx_{name}_{kind}{bits}", f"s[2:3] {sources}", lambda x: (*flag(x), flag(x)[1]))
    if bits == 32:
        case(f"s_cmp_{scalar}_{kind}32", "sa sb", flag)
        immediate = -2 if kind == "i" else 0xFFFE
        compared = f"s_cmpk_{scalar}_{kind}32"
        case(compared, "sa 0xfffe", lambda x: (None, holds(number(x.a), immediate)))
    elif kind == "u" and name in ("eq", "ne"):
        case(f"s_cmp_{scalar}_u64", "Sa Sb", flag)


def carry_cases(scalar, vector, total):
    """`total` takes a, b and the carry in, and leaves 32 bits exactly if there is no carry out."""

    def result(x, carry, *, swapped=False):
        value = total(x.b, x.a, carry) if swapped else total(x.a, x.b, carry)
        return value, not 0 <= value <= WORD

    carries = scalar in ("addc", "subb")
    operands = "vd s[2:3] va vb" + " s[10:11]" * carries
    case(f"s_{scalar}_u32", "sd sa sb", lambda x: result(x, x.k * carries))
    case(f"v_{scalar}_co_u32", operands, lambda x: result(x, x.k * carries))
    if vector:
        case(f"v_{vector}_co_u32", operands, lambda x: result(x, x.k * carries, swapped=True))


def sdwa_cases(name, low, bits):
    def part(word, is_signed=False):
        return field(word, low, bits, is_signed) if bits < 32 else word

    case("v_add_u32_sdwa", f"vd va vb | src0_sel:{name}", lambda x: part(x.a) + x.b)
    case("v_xor_b32_sdwa", f"vd va sext(v6) | src1_sel:{name}", lambda x: x.a ^ part(x.b, True))
    case(
        "v_cmp_lt_i32_sdwa",
        f"s[2:3] sext(v4) vb | src0_sel:{name} src1_sel:{name}",
        lambda x: (None, signed(part(x.a, True)) < signed(part(x.b))),
    )
    for unused, f in {
        "PAD": lambda x: replaced(0, low, bits, x.a - x.b),
        "SEXT": lambda x: signed(x.a - x.b, bits) * 2**low,
        "PRESERVE": lambda x: replaced(x.d, low, bits, x.a - x.b),
    }.items():
        case("v_sub_u32_sdwa", f"vd va vb | dst_sel:{name} dst_unused:UNUSED_{unused}", f)


def half_cases(d, a, b):
    def on_halves(f):
        return lambda x: replaced(x.d, 16 * d, 16, f(x.a >> 16 * a, x.b >> 16 * b))

    dst, first, second = (f"v{n}.{'lh'[half]}" for n, half in ((0, d), (4, a), (6, b)))
    for name in ("and", "or", "xor"):
        case(f"v_{name}_b16", f"{dst} {first} {second}", on_halves(LOGIC[name]), "gfx1100")
    picked = f"{dst} sa {second} | op_sel:[{a},{b},{d}]"
    case("v_and_b16", picked, on_halves(operator.and_), "gfx1100")
    case("v_mov_b16", f"{dst} {first}", on_halves(lambda a, _: a), "gfx1100")
    case("v_not_b16", f"{dst} {first}", on_halves(lambda a, _: ~a), "gfx1100")
    table = on_halves(lambda a, b: looked_up(0x6A, a, b, a))
    case("v_bitop3_b16", f"vd va vb va | bitop3:0x6a op_sel:[{a},{b},{a},{d}]", table, "gfx1250")


def field_cases(kind, is_signed):
    def scalar(layout):
        def value(x):
            width = layout(x) >> 16 & 0x7F
            return field(x.a, layout(x) % 32, width, is_signed) if width < 32 else None

        return lambda x: (None, None) if value(x) is None else (value(x), value(x) != 0)

    case(f"s_bfe_{kind}32", "sd sa sb", scalar(lambda x: x.b))
    case(f"v_bfe_{kind}32", "vd va vb vc", lambda x: field(x.a, x.b % 32, x.c % 32, is_signed))
    for start, width in ((0, 0), (5, 0), (0, 1), (8, 8), (31, 1), (28, 8), (1, 31), (37, 4)):
        layout = width << 16 | start
        case(f"s_bfe_{kind}32", f"sd sa {layout}", scalar(lambda _, layout=layout: layout))
        case(
            f"v_bfe_{kind}32",
            f"vd va {start} {width + 32 * (start == 5)}",
            lambda x, start=start, width=width: field(x.a, start % 32, width, is_signed),
        )


scalar_cases(32, "sd", "sa", "sb", "gfx1030")
scalar_cases(64, "Sd", "Sa", "Sb", "gfx950")
for name, holds in RELATIONS.items():
    for kind, bits in (("u", 32), ("i", 32), ("u", 64), ("i", 64)):
        comparison_cases(name, holds, kind, bits)
for scalar in ("add", "addc"):
    carry_cases(scalar, None, lambda a, b, carry: a + b + carry)
for scalar in ("sub", "subb"):
    carry_cases(scalar, f"{scalar}rev", lambda a, b, borrow: a - b - borrow)
for n in range(4):
    sdwa_cases(f"BYTE_{n}", 8 * n, 8)
for name, low, bits in (("WORD_0", 0, 16), ("WORD_1", 16, 16), ("DWORD", 0, 32)):
    sdwa_cases(name, low, bits)
for n in range(8):
    half_cases(n >> 2, n >> 1 & 1, n & 1)
field_cases("u", is_signed=False)
field_cases("i", is_signed=True)

for unit in "sv":
    for name, f in {
        "mul_hi_u32": lambda x: x.a * x.b // 2**32,
        "mul_hi_i32": lambda x: signed(x.a) * signed(x.b) // 2**32,
        "bfm_b32": lambda x: (2 ** (x.a % 32) - 1) * 2 ** (x.b % 32),
    }.items():
        case(f"{unit}_{name}", f"{unit}d {unit}a {unit}b", f)
    pairs = " ".join(unit.upper() + role for role in "dab")
    case(f"{unit}_add_nc_u64", pairs, lambda x: x.a + x.b, "gfx1250")
    case(f"{unit}_sub_nc_u64", pairs, lambda x: x.a - x.b, "gfx1250")
    case(f"{unit}_mul_u64", pairs, lambda x: x.a * x.b, "gfx1250")
for n in range(5):
    case("v_lshl_add_u64", f"Vd Va {n} Vc", lambda x, n=n: x.a * 2**n + x.c)
for name in ("and", "or", "xor", "xnor"):
    case(f"v_{name}_b32", "vd va vb", lambda x, name=name: LOGIC[name](x.a, x.b))
for table in (0, 0x40, 0x96, 0xCA):
    case(
        "v_bitop3_b32",
        f"vd va vb vc | bitop3:{table}",
        lambda x, table=table: looked_up(table, x.a, x.b, x.c),
    )
for selectors in (0x07060100, 0x0B0A0908, 0xFF0D0C04):
    case(
        "v_perm_b32",
        f"vd va vb {selectors}",
        lambda x, selectors=selectors: permuted(x._replace(c=selectors)),
        "gfx1030",
    )
for first in range(2):
    for second in range(2):
        case(
            "v_pk_mov_b32",
            f"Vd Va Vb | op_sel:[{first},{second}]",
            lambda x, i=first, j=second: (x.a >> 32 * i & WORD) + (x.b >> 32 * j) * 2**32,
        )

case("s_mul_i32", "sd sa sb", lambda x: signed(x.a) * signed(x.b))
case("s_abs_i32", "sd sa", nonzero(lambda x: abs(signed(x.a)), 32))
case("s_sext_i32_i8", "sd sa", lambda x: signed(x.a, 8))
case("s_sext_i32_i16", "sd sa", lambda x: signed(x.a, 16))
case("s_pack_ll_b32_b16", "sd sa sb", lambda x: x.a % 2**16 + x.b * 2**16)
case("s_movk_i32", "sd 0x8001", lambda x: -0x7FFF)
case("s_mulk_i32", "sd 0x8001", lambda x: x.d * -0x7FFF)
case("s_cmovk_i32", "sd 0x8001", lambda x: -0x7FFF if x.k else x.d)
case("s_mov_b64", "Sd -2", lambda x: 2**64 - 2)
case("v_mov_b32", "vd va", lambda x: x.a)
case("v_mov_b64", "Vd Va", lambda x: x.a)
case("v_swap_b32", "vd va", lambda x: x.a)
case("v_swap_b32", "va vd", lambda x: x.a)
case("v_not_b32", "vd va", lambda x: WORD - x.a)
case("v_add_u32", "vd va vb", lambda x: x.a + x.b)
case("v_sub_u32", "vd va vb", lambda x: x.a - x.b)
case("v_subrev_u32", "vd va vb", lambda x: x.b - x.a)
case("v_mul_lo_u32", "vd va vb", lambda x: x.a * x.b)
case("v_mul_u32_u24", "vd va vb", lambda x: x.a % 2**24 * (x.b % 2**24))
case("v_mul_i32_i24", "vd va vb", lambda x: signed(x.a, 24) * signed(x.b, 24))
case("v_mul_hi_u32_u24", "vd va vb", lambda x: x.a % 2**24 * (x.b % 2**24) // 2**32)
case("v_cndmask_b32", "vd va vb s[10:11]", lambda x: x.b if x.k else x.a)
case("v_cndmask_b32", "vd -v4 |v6| s[10:11]", lambda x: x.b % 2**31 if x.k else x.a + 2**31)
case("v_cndmask_b32", "vd -|v4| vb s[10:11]", lambda x: x.b if x.k else x.a % 2**31 + 2**31)
for name, f in {
    "bfi_b32": lambda x: x.c ^ x.a & (x.b ^ x.c),
    "or3_b32": lambda x: x.a | x.b | x.c,
    "xor3_b32": lambda x: x.a ^ x.b ^ x.c,
    "and_or_b32": lambda x: (x.a & x.b) | x.c,
    "add3_u32": lambda x: x.a + x.b + x.c,
    "xad_u32": lambda x: (x.a ^ x.b) + x.c,
    "mad_u32": lambda x: x.a * x.b + x.c,
    "mad_u32_u24": lambda x: x.a % 2**24 * (x.b % 2**24) + x.c,
    "mad_i32_i24": lambda x: signed(x.a, 24) * signed(x.b, 24) + x.c,
    "lshl_add_u32": lambda x: x.a * 2 ** (x.b % 32) + x.c,
    "add_lshl_u32": lambda x: (x.a + x.b) * 2 ** (x.c % 32),
    "lshl_or_b32": lambda x: x.a * 2 ** (x.b % 32) | x.c,
    "alignbit_b32": lambda x: (x.a * 2**32 + x.b) // 2 ** (x.c % 32),
    "perm_b32": permuted,
}.items():
    case(f"v_{name}", "vd va vb vc", f, "gfx1250")
case("v_lshl_add_u64", "Vd Va vb Vc", lambda x: x.a * 2**x.b + x.c if x.b <= 4 else None)
for name, f in {
    "u64_u32": lambda x: x.a * x.b + x.c,
    "i64_i32": lambda x: signed(x.a) * signed(x.b) + x.c,
}.items():
    case(f"v_mad_nc_{name}", "Vd va vb Vc", f, "gfx1250")
case(
    "v_dual_mov_b32 v9, v9 :: v_dual_bitop2_b32",
    "vd va vb | bitop3:0x5a",
    lambda x: looked_up(0x5A, x.a, x.b, 0),
    "gfx1250",
)
