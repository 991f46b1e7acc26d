import hashlib

import pytest

from gfxflow.errors import Error
from tools import corpus


def test_a_mirror_fills_the_cache_only_with_the_right_bytes(tmp_path, monkeypatch):
    digest = hashlib.sha256(b"right").hexdigest()
    package = {"file": "a.deb", "pool": "pool", "debian": "a=1", "size": 5, "sha256": digest}
    monkeypatch.setattr(corpus, "packages", lambda: {"a": package})
    monkeypatch.setenv("GFXFLOW_CORPUS", str(tmp_path / "cache"))
    (tmp_path / "pool").mkdir()
    (tmp_path / "pool" / "a.deb").write_bytes(b"wrong")
    with pytest.raises(Error, match="SHA-256"):
        corpus.fetch("a", tmp_path.as_uri())
    assert corpus.package_path("a") is None
    (tmp_path / "pool" / "a.deb").write_bytes(b"right")
    assert corpus.fetch("a", tmp_path.as_uri()) == corpus.package_path("a")
    assert corpus.package_path("a").read_bytes() == b"right"
