import hashlib
import zipfile

import pandas as pd
import pytest

import gfxflow
from gfxflow import samples


@pytest.fixture
def package(tmp_path):
    """A zip of two objects for gfx942 and, between them, a damaged one."""
    path = tmp_path / "package.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(samples.path("order-1"), "a.co")
        archive.writestr("b.co", samples.path("order-1").read_bytes()[:900])
        archive.write(samples.path("fallthrough"), "c.co")
    return path


def test_a_binary_is_a_sequence_of_its_objects():
    binary = gfxflow.open("sample:tour")
    assert binary.targets == [obj.target for obj in binary] == ["gfx942", "gfx1100", "gfx1250"]
    assert isinstance(binary.table(), pd.DataFrame)
    assert list(binary.table()["size"]) == [len(obj.data) for obj in binary]
    assert (len(binary), [obj.target for obj in binary[1:]]) == (3, ["gfx1100", "gfx1250"])
    assert binary[-1].sha256 == hashlib.sha256(binary[2].data).hexdigest()


@pytest.mark.parametrize("source", ["sample:tour", samples.path("tour")])
def test_a_source_can_be_given_back(source):
    for obj in gfxflow.open(source):
        again = gfxflow.load(obj.source)
        assert (again.source, again.data) == (obj.source, obj.data)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_bytes_open_like_their_file(kind, tour):
    assert gfxflow.load(kind(samples.path("tour").read_bytes()), "gfx942").data == tour.data


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "3 code objects match; choose a target from gfx942, gfx1100, gfx1250"),
        ({"target": "gfx90a"}, "no code for target 'gfx90a'; choose from gfx942, gfx1100"),
        ({"function": "saxpy"}, "3 code objects match"),
        ({"function": "nothing"}, "no function matches 'nothing'; choose from .*saxpy"),
        ({"target": "gfx942", "function": "nothing"}, "no function matches .*saxpy"),
    ],
)
def test_a_failed_choice_lists_the_choices(arguments, words):
    with pytest.raises(gfxflow.SelectionError, match=f"^sample:tour.*{words}"):
        gfxflow.load("sample:tour", **arguments)


def test_a_function_chooses_among_objects(package):
    assert gfxflow.load(package, function="matmul").source.endswith("::a.co")
    assert gfxflow.load(package, function="helper").source.endswith("::c.co")
    with pytest.raises(gfxflow.SelectionError, match=r"give one of these sources: .*a\.co.*c\.co"):
        gfxflow.load(package)


def test_a_damaged_object_is_named_and_the_others_open(package):
    with pytest.warns(UserWarning, match=r"b\.co"):
        sources = [obj.source for obj in gfxflow.open(package)]
    assert [source[-4:] for source in sources] == ["a.co", "c.co"]


@pytest.mark.parametrize(
    ("wanted", "name"),
    [
        ("_ZL6squaref", "_ZL6squaref"),
        ("length", "_ZL6lengthff"),  # a whole name wins over a part of `lengths`
        ("length(float, float)", "_ZL6lengthff"),
        ("softs", "_ZL8softsignf"),
        ("6squ", "_ZL6squaref"),
    ],
)
def test_a_function_is_found_by_the_closest_name(tour, wanted, name):
    assert tour.function(wanted).name == name


def test_a_function_is_found_by_an_address_inside_it(tour):
    relu = tour.function("relu")
    address = tour.functions().set_index("name").address[relu.name]
    assert tour.function(address) is tour.function(hex(address + 4)) is relu
    with pytest.raises(gfxflow.SelectionError, match="no function holds 0x10;"):
        tour.function(0x10)


def test_an_ambiguous_function_lists_the_matches(tour):
    with pytest.raises(gfxflow.SelectionError, match=r"2 functions match 'len'.*length\(.*lengths"):
        tour.function("len")


def test_a_bare_snippet_is_entered_at_its_start():
    obj = gfxflow.assemble("s_call_b64 s[4:5], leaf\ns_endpgm\nleaf: s_setpc_b64 s[4:5]", "gfx90a")
    assert list(obj.functions().name) == ["snippet", "leaf"]
    assert list(obj.proof().sites.verdict) == ["proven", "proven"]


def test_an_assembler_error_has_the_users_line():
    with pytest.raises(gfxflow.Error, match=r"line 2\b.*s_bogus"):
        gfxflow.assemble("s_nop 0\ns_bogus s0", "gfx942")


def test_an_object_without_code_has_empty_tables():
    obj = gfxflow.assemble(".rodata\n.long 1", "gfx942")
    proof = obj.proof()
    for table in (obj.kernels(), obj.functions(), obj.instructions(), proof.sites):
        assert table.empty
        assert "address" in table.columns
    assert (proof.verdict, proof.protected) == ("proven", ())
    assert "gfx942" in obj._repr_html_()
    assert "0 functions" in obj.call_graph().draw().svg


def test_every_exported_name_exists():
    assert all(getattr(gfxflow, name) is not None for name in gfxflow.__all__)
    assert not hasattr(gfxflow, "nothing")
