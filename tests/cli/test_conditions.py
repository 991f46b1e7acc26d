import sqlite3
from itertools import product

import pytest

from gfxflow import SelectionError
from gfxflow.cli.conditions import RowCondition, in_order, sort_keys

KINDS = {"a": int, "b": int, "name": str}
ROWS = [
    dict(zip(KINDS, values, strict=True))
    for values in product((None, 0, 1, 64), (None, 0, 2), ("gemm", "A && b=c"))
]


def sql(query):
    database = sqlite3.connect(":memory:")
    database.execute("create table t (a, b, name)")
    database.executemany("insert into t values (:a, :b, :name)", ROWS)
    return database.execute(query).fetchall()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("a > 0 and b == 0", ""),
        ("not (a > 0 or b != 0)", ""),
        ("a = 1 OR b <> 2 AND NOT name = 'gemm'", ""),
        ("a IS NULL or b is not null and a not in (0, 1)", ""),
        ("A * 2 - b >= 0x40 or a % b == 1", ""),
        ("name == 'A && b=c'", ""),
        ("\u00a0a>0&&!(b>0)||\nb==2", "a > 0 and not b > 0 or b = 2"),
        ("(a > 0) & (b > 0) | (a is None)", "a > 0 and b > 0 or a is null"),
        ("0 < a <= 1", "0 < a and a <= 1"),
        ("a / b > 0.4", "1.0 * a / b > 0.4"),
        ('"em" in name and a', "name like '%em%' and a"),
        ("b == False", "b = 0"),
    ],
)
def test_a_condition_means_what_it_does_in_sql(ours, theirs):
    expected = [value for (value,) in sql(f"select {theirs or ours} from t")]
    assert list(map(RowCondition(ours, KINDS), ROWS)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nam == 'k'", "did you mean name?"),
        ("name == gemm", "text goes in quotes: 'gemm'"),
        ("name > 3", "3 is a number, not text"),
        ("name", "name is text, not a number"),
        ("a == null", "'is null'"),
        ("a & 7", "join comparisons"),
        ("a > 32K", "cannot be parsed"),
        ("a > 32,768", "is no column, number"),
        ("", "cannot be parsed"),
        ("print('x')", "is no column, number"),
        ("name.upper == 'K'", "is no column, number"),
        ("a ** 9 ** 9", "is no column, number"),
        ("(" * 400 + "a" + ")" * 400, "cannot be parsed"),
        ("a+" * 600 + "a", "longer than 1,000"),
    ],
    ids=lambda text: text[:16],
)
def test_a_bad_condition_gets_its_cause(text, cause):
    with pytest.raises(SelectionError) as caught:
        RowCondition(text, KINDS)
    assert cause in str(caught.value) and "\n" not in str(caught.value)


def test_rows_are_sorted_as_in_sql():
    keys = sort_keys("b, A:asc,name", {"a": True, "b": True, "name": False})
    expected = sql("select * from t order by b is null, b desc, a is null, a, name")
    assert [tuple(row.values()) for row in in_order(ROWS, keys)] == expected
