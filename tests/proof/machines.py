"""The processors that random programs run on, as the manuals have them and not as gfxflow does."""

from typing import NamedTuple


class Machine(NamedTuple):
    name: str
    generation: int
    lanes: int

    def __str__(self):
        return f"{self.name} wave{self.lanes}"

    @property
    def banked(self):
        return self.name in ("gfx1250", "gfx1251")

    @property
    def pc_bits(self):
        return 57 if self.banked else 48

    @property
    def architected(self):
        """The hardware sets flat scratch up, so no buffer resource is the stack."""
        return self.name == "gfx942" or self.generation >= 11

    @property
    def vgprs(self):
        """How many the kernel asks for."""
        return 1024 if self.banked else 128


MACHINES = [
    Machine("gfx900", 9, 64),
    Machine("gfx90a", 9, 64),
    Machine("gfx942", 9, 64),
    Machine("gfx1010", 10, 32),
    Machine("gfx1030", 10, 32),
    Machine("gfx1100", 11, 32),
    Machine("gfx1100", 11, 64),
    Machine("gfx1201", 12, 32),
    Machine("gfx1250", 12, 32),
    Machine("gfx1251", 12, 32),
]
