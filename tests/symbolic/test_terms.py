"""The normal form, the solver's translation and formulas, against plain evaluation."""

import itertools
import random

import pytest

from gfxflow.errors import FormatError
from gfxflow.symbolic.algebra.concrete import TermValues
from gfxflow.symbolic.algebra.formula import parse_formula, simplest_formula
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.terms import WORD, Terms, parts_of, table_of
from gfxflow.symbolic.algebra.z3_solver import find_inequality

CONSTANTS = (0, 1, 2, 3, 4, 0xFF, 0x3FF, 0xFFFC, 0xFF00FF, 2**31, WORD - 15, WORD)
LOGIC = {
    "and": table_of(lambda a, b: a & b, 2),
    "or": table_of(lambda a, b: a | b, 2),
    "xor": table_of(lambda a, b: a ^ b, 2),
    "andn2": table_of(lambda a, b: a & ~b, 2),
}


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def grow(rng, terms, a, b):
    """Return a random term over two others, and its meaning as a function of their values."""
    n, k = rng.choice((1, 2, 8, 10, 16, 31, 32, 33, 64)), rng.choice(CONSTANTS)

    def logic(name, *words):
        return terms.table(LOGIC[name], [terms.of(word).low() for word in words])

    return rng.choice(
        [
            lambda: (a + b, lambda x, y: x + y),
            lambda: (a - b, lambda x, y: x - y),
            lambda: (a + k, lambda x, y: x + k),
            lambda: (a * k, lambda x, y: x * k),
            lambda: (a.low() * b.low(8), lambda x, y: (x & WORD) * (y & 255)),
            lambda: (a << n, lambda x, y: x << n),
            lambda: (a >> n, lambda x, y: x >> n),
            lambda: (a << b.low(5), lambda x, y: x << (y & 31)),
            lambda: (a >> b.low(5), lambda x, y: x >> (y & 31)),
            lambda: (a.low(n), lambda x, y: x % (1 << n)),
            lambda: (a.signed(n), lambda x, y: signed(x, n)),
            lambda: (logic("and", a, k), lambda x, y: x & k),
            lambda: (logic("xor", a, k), lambda x, y: (x ^ k) & WORD),
            lambda: (logic("or", a, b), lambda x, y: (x | y) & WORD),
            lambda: (logic("xor", a, b), lambda x, y: (x ^ y) & WORD),
            lambda: (logic("andn2", a, b), lambda x, y: x & ~y & WORD),
            lambda: (logic("or", a << 10, b.low(10)), lambda x, y: (x << 10 | y & 1023) & WORD),
            lambda: ((a - b).is_negative().select(a, b), min),
            lambda: (a.is_zero(), lambda x, y: int(x == 0)),
        ]
    )()


def random_terms(seed, steps, trials):
    """Return inputs, and the value of each of some random terms in a few trials."""
    rng, terms = random.Random(seed), Terms()
    inputs = [terms.input("a"), terms.input("b"), terms.input("small", 1023)]
    values = {
        term: [
            min(rng.choice([*CONSTANTS, rng.randint(0, term.most)]), term.most)
            for _ in range(trials)
        ]
        for term in inputs
    }
    for _ in range(steps):
        a, b = rng.choice(list(values)[-3:]), rng.choice(list(values))
        term, meaning = grow(rng, terms, a, b)
        expected = list(map(meaning, values[a], values[b]))
        assert values.setdefault(term, expected) == expected
    return terms, inputs, values


def test_terms_and_their_normal_forms_have_the_right_values_and_bounds():
    for seed in range(500):
        terms, _, values = random_terms(seed, 10, trials=8)
        normal = Normalizer(terms)
        forms = {term: normal(term) for term in values}
        parts = parts_of([*forms, *forms.values()])
        for trial in range(8):
            run = TermValues(parts, {term: each[trial] for term, each in values.items()}.get)
            assert all(part.least <= run.values[part] <= part.most for part in parts), seed
            for term, form in forms.items():
                assert run.values[term] == run.values[form] == values[term][trial], seed


def test_the_solver_gives_terms_their_values():
    for seed in range(40):
        terms, inputs, values = random_terms(seed, 10, trials=1)
        pinned = {term: values[term][0] for term in inputs}
        pairs = [(term, terms.of(value)) for term, (value,) in values.items()]
        assert find_inequality(pairs, pinned) is None, seed
        assert find_inequality([(pairs[-1][0], pairs[-1][1] + 1)], pinned) == pinned


def test_an_address_made_of_halves_and_a_carry_is_a_plain_sum():
    terms = Terms()
    normal, base, index = Normalizer(terms), terms.input("base", 2**64 - 1), terms.input("i")
    offset = index.signed() * 4
    low = base.low() + offset.low()
    high = ((base >> 32) + (offset >> 32).low() + (low >> 32)).low()
    assert normal.address(low.low() + (high << 32)) is normal.address(base + offset)


def truth_table(formula, names):
    rows = itertools.product((0, 1), repeat=len(names))
    return sum(
        (eval(formula, dict(zip(names, row, strict=True))) & 1) << n for n, row in enumerate(rows)
    )


def test_every_bitop3_formula_has_its_table():
    formulas = [simplest_formula(table, "abc") for table in range(256)]
    assert [truth_table(formula, "abc") for formula in formulas] == list(range(256))


@pytest.mark.parametrize(
    "formula",
    ["a & b & ~c", "(a | b) & c", "a & c", "a ^ b ^ c", "~(a | b | c)", "b", "~c", "0", "~0"],
)
def test_a_simplest_formula_is_given_back(formula):
    assert simplest_formula(truth_table(formula, "abc"), "abc") == formula


@pytest.mark.parametrize("names", ["abcd", "abcde", "abcdefg"])
def test_formulas_of_more_inputs_have_their_table(names):
    rng = random.Random(names)
    for table in (rng.getrandbits(1 << len(names)) for _ in range(5)):
        assert truth_table(simplest_formula(table, names), names) == table
    assert simplest_formula(truth_table(" ^ ".join(names), names), names) == " ^ ".join(names)


@pytest.mark.parametrize(
    "formula", ["a | b & c", "a ^ b | ~c & 0xF0", "~~(a ^ b) & ~(c)", "a&b^c|010"]
)
def test_a_formula_binds_as_in_c(formula):
    terms, values = Terms(), {"a": 0x1234F0F0, "b": 0x5678CCCC, "c": 0x9ABCAAAA}
    term = parse_formula(formula, terms, terms.input)
    found = TermValues(parts_of([term]), lambda part: values[part.value]).values[term]
    assert found == eval(formula.replace("010", "10"), values) & WORD


@pytest.mark.parametrize(
    "formula",
    ["", "a &", "(a", "a)", "a b", "a + b", "a && b", "0x100000000", "²", "print(1)", "~" * 5000],
)
def test_a_formula_that_does_not_parse_is_refused(formula):
    terms = Terms()
    with pytest.raises(FormatError, match="formula"):
        parse_formula(formula, terms, terms.input)


def test_deep_nesting_needs_no_stack():
    terms = Terms()
    assert parse_formula("(" * 990 + "a" + ")" * 990, terms, terms.input) is terms.input("a")
