import json

import numpy as np
import pytest

from tests.emulate.launches import compiled


@pytest.fixture
def launches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    compiled().save("k.co")
    np.save("in.npy", np.arange(8, dtype=np.int32))


def test_buffers_come_from_files_and_go_into_one(run, launches):
    line = "run k.co -f copy --grid 2 --block 3 i32[2x3] in.npy 2 -o out.npz"
    status, out, _ = run(*line.split())
    assert status == 0 and out.splitlines()[1].split() == [
        "arg0",
        "int32",
        "6",
        "6",
        "2",
        "3",
        "4",
        "5",
        "6",
        "7",
    ]
    assert np.load("out.npz")["arg0"].tolist() == [[2, 3, 4], [5, 6, 7]]
    assert np.load("in.npy").tolist() == list(range(8))


def test_typed_values_structs_and_variables(run, launches):
    struct = "{i8:-3 f64:0.25 i32[1]:77 i16:-9}"
    arguments = ["f64[9]", "hex:05", "i64:-4", "1.5", "f64:2.5", struct, "null"]
    assert run("run", "k.co", "-f", "values", "--block", 1, *arguments, "-o", "o.npz").status == 0
    assert np.load("o.npz")["arg0"].tolist() == [5, -4, 1.5, 2.5, -3, 0.25, 77, -9, 1]
    line = "run k.co -f weigh --block 4 --variable counters::total=i64[1]:5 --json"
    assert json.loads(run(*line.split()).out)[0]["values"] == "15"


def test_the_profile(run, launches):
    rows = json.loads(
        run(
            *["run", "k.co", "-f", "collatz", "--block", "27", "u32[27]", "--profile", "--json"]
        ).out
    )
    assert max(row["executions"] for row in rows) == 111


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-f copy --block 9 i32[9] in.npy 0", "work-item 8 of workgroup 0: it reads 4 bytes"),
        ("--block 1", "choose a --function"),
        ("-f copy --block 1 int[4] in.npy 0", "argument int[4]: write it as"),
        ("-f copy --block 1 i32[4]:1,2 in.npy 0", "argument i32[4]:1,2: write it as"),
        ("-f copy --block 1 u8:256", "does not fit its type"),
        ("-f copy --block 1 f32[99999999999]", "the limit"),
        ("-f copy --block 1 none.npy", "none.npy: No such file"),
        ("-f copy --block 1 cut.npy", "cut.npy: not an array that NumPy saved"),
        ("-f copy --block 1 pickled.npy", "pickled.npy: not an array that NumPy saved"),
        ("-f copy --block one", "not one to three numbers"),
        ("-f weigh --block 1 --variable weights=in.npy -o link.npz", "will not replace it"),
    ],
)
def test_bad_input(run, launches, tmp_path, line, words):
    (tmp_path / "cut.npy").write_bytes((tmp_path / "in.npy").read_bytes()[:-4])
    (tmp_path / "link.npz").symlink_to("in.npy")
    np.save("pickled.npy", np.array([{}]))
    status, out, err = run("run", "k.co", *line.split())
    assert (status, out) == (2, "") and words in err and err.count("\n") == 1
