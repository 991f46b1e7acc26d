import runpy
from pathlib import Path

from gfxflow import samples


def test_the_samples_are_what_their_sources_build():
    script = runpy.run_path(str(Path(__file__).parents[1] / "data" / "build_samples.py"))
    built = script["samples"]()
    assert sorted(built) == samples.names()
    stale = [name for name, data in built.items() if data != samples.path(name).read_bytes()]
    assert stale == [], "run `make samples`"
