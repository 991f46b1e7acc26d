from gfxflow.binary.names import demangle, demangle_all

BASE_36 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def doubling(times):
    """A name whose every parameter is a pair of the one before."""
    numbers = [*BASE_36, *(f"1{digit}" for digit in BASE_36)]
    return "_Z1f1AIiiE" + "".join(f"S_IS{n}_S{n}_E" for n in numbers[:times])


def test_plain_names():
    assert demangle("_Z4axpyfPKfPf") == "axpy(float, float const*, float*)"
    unchanged = ["f", "i", "", "_Z", "_Znot valid", "_Z1f\0", "_Z999a", "_Z1é"]
    assert demangle_all(unchanged) == unchanged


def test_hostile_names_stay_mangled_and_their_neighbours_do_not():
    hostile = [doubling(60), "_Z1f" + "P" * 10**6 + "i"]
    before, *kept, after = demangle_all([doubling(7), *hostile, doubling(8)])
    assert kept == hostile
    assert (before.count("int"), after.count("int")) == (2**9 - 2, 2**10 - 2)
    assert demangle("_Z1f" + "PF" * 30_000 + "i").startswith("_Z1f")
