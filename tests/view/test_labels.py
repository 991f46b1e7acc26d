from itertools import product

import pytest

import gfxflow
from gfxflow.view.labels import labelled, name_labels, source_labels
from tests.programs import HOSTILE_NAMES, one_kernel

TYPES = ("float", "unsigned int", "lib::complex<float>", "other::complex<float>")
CONFIG = "lib::detail::wrapped_config<lib::default_config, lib::empty_type, 256u, 4u>"
NAMES = [
    *(
        f"void lib::detail::{stem}<{CONFIG}, {key}, {CONFIG}, {value}*>({key} const*, int)"
        for stem, key, value in product(("merge_kernel", "sort_kernel"), TYPES, TYPES)
    ),
    *(f"Cijk_Ailk_Bljk_{'SB_' * 30}MT{size}_{'GRVW4_' * 30}WG16" for size in (64, 128)),
    *(f"app::(anonymous namespace)::fill({'float const*, ' * 9}{kind})" for kind in TYPES[:2]),
    f"app::(anonymous namespace)::scale({'float const*, ' * 9}int)",
    f"void app::copy<lib::complex<float>>({'float const*, ' * 9}int)",
    *(name * 9 for name in HOSTILE_NAMES),
]


@pytest.mark.parametrize("width", [40, 64])
def test_each_label_fits_and_stands_for_its_own_name_alone(width):
    labels = name_labels(NAMES, width)
    assert all(len(label) <= width and label.isprintable() for label in labels)
    for label, name in zip(labels, NAMES, strict=True):
        assert [other for other in NAMES if label == other or labelled(label, other)] == [name]


def test_labels_show_what_differs():
    labels = [label.partition("#")[0] for label in name_labels(NAMES, 64)]
    assert labels[1] == "merge_kernel<…float…uint*…>"
    assert labels[32:34] == ["Cijk…MT64…", "Cijk…MT128…"]
    assert labels[36:38] == ["app::scale(…)", "app::copy<lib::complex<float>>(…)"]


def test_sources_show_what_differs():
    sources = [f"a.whl::aot/{'gemm_' * 9}M={m}-N=8/gemm.hsaco" for m in (1, 16)]
    assert source_labels(sources, 20) == ["…M=1…", "…M=16…"]


def test_a_printed_name_selects_its_function(run, tmp_path):
    symbols = [f"_Z4sortIN3lib60{'c' * 60}E{kind}EvPT0_" for kind in "fd"]
    for number, symbol in enumerate(symbols):
        one_kernel(symbol).save(tmp_path / f"{number}.co")
    rows = run("kernels", tmp_path).out.splitlines()[1:3]
    for row, symbol in zip(rows, symbols, strict=True):
        label = row[row.index("sort<") : row.index("#") + 7]
        assert gfxflow.load(tmp_path, function=label).function(label).name == symbol
        assert f"<{symbol}>:" in run("disasm", tmp_path, "-f", label[-7:]).out
    assert f"void sort<lib::{'c' * 60}, double>(double*)" in run("kernels", tmp_path, "--wide").out
    err = run("disasm", tmp_path, "-f", "sort").err
    assert "2 functions in 2 code objects match" in err and label in err and ".co" not in err
