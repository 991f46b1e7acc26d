import pytest

import gfxflow
from gfxflow.corpus.analysis import analyse
from gfxflow.corpus.worker import Workers
from tests.corpus.builds import mixed_files, tree


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """A folder with some of everything."""
    return tree(tmp_path_factory.mktemp("inputs") / "mixed", mixed_files())


@pytest.fixture(scope="session")
def stored(mixed, tmp_path_factory):
    """The folder of its scan. Copy it before changing it."""
    out = tmp_path_factory.mktemp("scan")
    gfxflow.scan(mixed, out, jobs=1)
    return out


@pytest.fixture(scope="session")
def corpus(stored):
    return gfxflow.Corpus.read(stored)


@pytest.fixture
def in_process(monkeypatch):
    """Analyse without starting processes, for tests that are not about them. Lists the objects."""
    analysed = []

    def directly(self, objects, timeout, extras):
        analysed.extend(objects)
        return analyse(objects, extras)

    monkeypatch.setattr(Workers, "analyse", directly)
    monkeypatch.setattr(Workers, "warm_up", lambda self: None)
    return analysed
