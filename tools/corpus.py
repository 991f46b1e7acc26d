"""Download the real corpus of data/corpus.toml into a cache, and check its hashes.

The cache is $GFXFLOW_CORPUS, or gfxflow/corpus in the user's cache folder. Wheels come through
`pip download`. Debian packages come through `apt-get download`, or from the mirror that
--debian-mirror or $DEBIAN_MIRROR names.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
import urllib.request
from pathlib import Path
from typing import Any

from gfxflow.errors import Error

MANIFEST = Path(__file__).resolve().parents[1] / "data" / "corpus.toml"
_PLATFORMS = ("manylinux_2_27_x86_64", "manylinux2014_x86_64", "manylinux_2_35_x86_64")


def packages() -> dict[str, dict[str, Any]]:
    return {entry["name"]: entry for entry in tomllib.loads(MANIFEST.read_text())["package"]}


def cache_folder() -> Path:
    if chosen := os.environ.get("GFXFLOW_CORPUS"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gfxflow" / "corpus"


def package_path(name: str) -> Path | None:
    """Where a package is in the cache, or None if it has not been downloaded."""
    package = packages()[name]
    path = cache_folder() / package["file"]
    return path if path.is_file() and path.stat().st_size == package["size"] else None


def fetch(name: str, debian_mirror: str | None = None) -> Path:
    """A package's path in the cache, after downloading it if it is missing or damaged."""
    package = packages()[name]
    path = cache_folder() / package["file"]
    if path.is_file() and _sha256(path) == package["sha256"]:
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            _download(package, Path(folder), debian_mirror or os.environ.get("DEBIAN_MIRROR"))
            for file in Path(folder).iterdir():
                if _sha256(file) == package["sha256"]:
                    return file.replace(path)
    except (OSError, ValueError) as error:
        raise Error(f"{package['file']}: cannot download: {error}") from None
    raise Error(f"{package['file']}: the download does not have the SHA-256 in {MANIFEST.name}")


def _download(package: dict[str, Any], folder: Path, mirror: str | None) -> None:
    if "pypi" in package:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        command += ["--only-binary=:all:", "--python-version=3.12"]
        command += [*(f"--platform={platform}" for platform in _PLATFORMS), package["pypi"]]
        advice = ""
    elif mirror:
        address = f"{mirror.rstrip('/')}/{package['pool']}/{package['file']}"
        with urllib.request.urlopen(address, timeout=60) as response:
            (folder / package["file"]).write_bytes(response.read(package["size"] + 1))
        return
    else:
        command = ["apt-get", "download", package["debian"]]
        advice = "; set DEBIAN_MIRROR to the address of a Debian mirror"
        if not shutil.which("apt-get"):
            raise OSError("there is no apt-get" + advice)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise OSError(done.stderr.strip().rpartition("\n")[2] + advice)


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.corpus", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(packages()))
    parser.add_argument("--debian-mirror", metavar="URL")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in packages()]:
        parser.error(f"unknown package {unknown[0]}; the choices are {', '.join(packages())}")
    status = 0
    for name in options.names or packages():
        try:
            print(fetch(name, options.debian_mirror), flush=True)
        except Error as error:
            print(f"error: {error}", file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
