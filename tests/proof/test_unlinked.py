import pytest

from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.image import Image
from gfxflow.flow.program import Program
from gfxflow.proof.prove import prove
from tests.proof.programs import source_of


def sites_of(code, data=""):
    code += "\ns_endpgm\nfunction f\ns_setpc_b64 s[30:31]"
    image = Image(assemble(source_of(code, "gfx942", data), "gfx942", link=False), "case.o")
    return prove(Program(image)).sites


def return_of(code, data=""):
    return sites_of(code, data)[-1]


def test_half_an_absolute_address_escapes():
    assert return_of("kernel main\nv_mov_b32 v0, f@abs32@lo").external == ("caller",)


def test_descriptors_do_not_export_the_table_beside_them():
    code = "kernel main\naddress s[0:1], table\ns_load_dwordx2 s[0:1], s[0:1], 0\n"
    site = return_of(code + "s_swappc_b64 s[30:31], s[0:1]", ".p2align 3\ntable: .quad f")
    assert (site.verdict, site.external) == ("proven", ())


@pytest.mark.parametrize(
    ("binding", "assumptions"), [(".weak", ("fixed-symbols",)), (".local", ())]
)
def test_the_linker_may_replace_a_weak_function(binding, assumptions):
    sites = sites_of(f"{binding} f\nkernel main\naddress s[0:1], f\ns_swappc_b64 s[30:31], s[0:1]")
    assert (len(sites[0].targets), sites[0].assumptions) == (1, assumptions)
