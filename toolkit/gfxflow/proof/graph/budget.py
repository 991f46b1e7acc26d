"""The limit of work, past which nothing is derived."""

from dataclasses import dataclass

BASE_STEPS = 300_000
STEPS_PER_SITE = 200


class GivenUp(Exception):
    """The object is beyond this analysis, so none of its sites is confirmed."""


@dataclass
class StepBudget:
    """A step is a block that is visited, or a node or edge that is made."""

    left: int

    @classmethod
    def allowed(cls, sites: int, blocks: int) -> "StepBudget":
        return cls(BASE_STEPS + STEPS_PER_SITE * sites + 8 * blocks)

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise GivenUp
