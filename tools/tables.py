"""Generate the decoder's tables from LLVM: python -m tools.tables [--check] [GENERATION ...]"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tools.isagen.encodings import GENERATIONS
from tools.isagen.generate import Generator
from tools.isagen.names import Names

FOLDER = Path(__file__).parents[1] / "toolkit" / "gfxflow" / "isa" / "generated"


def update(generation: str, names: Names, check: bool) -> list[str]:
    """Write or check one generation's file, and return what is wrong."""
    generator = Generator(generation, names)
    text, path = generator.run(), FOLDER / f"{generation}.json"
    if not check:
        unfinished = path.with_suffix(".partial")
        unfinished.write_text(text, encoding="ascii", newline="\n")
        unfinished.replace(path)
    elif not path.exists() or path.read_text(encoding="ascii") != text:
        return [*generator.failures, f"{path.name} is not what the generator gives: make tables"]
    return generator.failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generations", nargs="*", metavar="GENERATION", default=list(GENERATIONS))
    parser.add_argument("--check", action="store_true", help="compare, and write nothing")
    options = parser.parse_args()
    if unknown := set(options.generations) - set(GENERATIONS):
        parser.error(f"unknown generation {min(unknown)}; choose from {', '.join(GENERATIONS)}")
    work = partial(update, names=Names(), check=options.check)
    with ProcessPoolExecutor() as pool:
        problems = [line for lines in pool.map(work, options.generations) for line in lines]
    print("\n".join(problems) or f"tables {'are current' if options.check else 'written'}")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
