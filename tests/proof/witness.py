"""Holds the proof of a random program against runs of it."""

from collections import Counter
from random import Random

from gfxflow.binary.elf.image import Image
from gfxflow.flow.program import Program
from gfxflow.proof.confirmation import confirm
from gfxflow.proof.prove import prove
from tests.proof.interpreter import Run

RUNS = 8
STEPS = 400


def proof_of(elf):
    program = Program(Image(elf, "random"))
    return confirm(program, prove(program))


class Witness:
    def __init__(self, built):
        self.built, self.result = built, proof_of(built.elf)
        self.sites = {site.address: site for site in self.result.sites}
        self.protected = set(self.result.protected.tolist())
        self.leaked = []  # what outside code has seen, and so may call
        self.tally = Counter({"programs": 1, f"programs {self.result.verdict}": 1})

    def contradiction(self):
        """Say how some run contradicts the proof, if one does."""
        self.tally["sites confirmed"] = sum(site.confirmed for site in self.result.sites)
        if disputed := [s.address for s in self.result.sites if s.reason == "analyses-disagree"]:
            return f"the two analyses disagree at {self.place(disputed[0])}"
        random, main = Random(self.built.draft.seed), self.built.labels["main"]
        entries = [random.choice([main] * 3 + self.built.exported) for _ in range(RUNS)]
        for queue in (entries, self.leaked):
            for entry in queue:
                self.tally["runs"] += 1
                if found := self.follow(Run(self.built, entry, random)):
                    return f"from {self.place(entry)}, {found}"
        return None

    def follow(self, run):
        for kind, address, destination in run.events(STEPS):
            if kind == "leak":
                if run.wave.broken != {"link-address"}:
                    continue  # entries carry no assumptions to hold this against
                if any(problem.code == "too-complex" for problem in self.result.problems):
                    continue  # the proof says that it may have missed escapes
                self.tally["escapes"] += 1
                if destination not in self.result.transfers.entries:
                    return f"{self.place(address)} stored {self.place(destination)}: no entry"
                if destination not in self.leaked:
                    self.leaked.append(destination)
                continue
            if kind == "transfer":
                if (site := self.sites.get(address)) is None:
                    return f"{self.place(address)} is no site"
                self.tally["transfers"] += 1
                self.tally[f"transfers {site.verdict}"] += 1
                if site.verdict in ("proven", "assumed"):
                    self.tally["programs that ran a bounded site"] = 1
                if site.verdict == "unresolved":
                    return None  # the open-object assumption may fail from here on
                if site.verdict == "unreachable" or not self.allows(site, destination, run.wave):
                    if site.verdict == "assumed" and run.wave.broken & set(site.assumptions):
                        self.tally["runs that broke an assumption"] += 1
                        return None
                    return f"{self.move(address, destination)}, {self.claim(site)}"
            if destination in self.built.listing and destination not in self.protected:
                return f"{self.move(address, destination)}, which is not protected"
        return None

    def allows(self, site, destination, wave):
        if destination in site.targets or destination in site.external:
            return True
        if destination == "caller" or destination in self.built.listing:
            return False
        # An external address may be absolute, and its bits beyond the PC's say nothing.
        return any(
            (address - reached) % (1 << wave.machine.pc_bits) < 4
            for address in site.external
            if not isinstance(address, str)
            for reached in (destination, destination + wave.base)
        )

    def move(self, address, destination):
        return f"{self.place(address)} went to {self.place(destination)}"

    def claim(self, site):
        places = ", ".join(map(self.place, site.targets + site.external))
        return f"but is {site.verdict} [{places}] {' '.join(site.assumptions)}".rstrip()

    def place(self, address):
        """An address, as the label before it and a count of instructions."""
        if address not in self.built.listing:
            return address if isinstance(address, str) else hex(address)
        labels = self.built.labels.items()
        start, name = max((at, name) for name, at in labels if at <= address and name[0] != "i")
        if start == address:
            return name
        skipped = sum(start <= at < address for at in self.built.listing)
        return f"{name}+{skipped} ({self.built.listing[address][0]})"
