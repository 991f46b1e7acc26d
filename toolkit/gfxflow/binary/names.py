"""Demangling of C++ names.

Back references let a name of 300 characters spell terabytes, and nesting can overflow the
demangler's stack. So only names that are plainly harmless are demangled in this process. The
others go, all at once, to a child process with limits; one that it cannot finish stays as it is.
"""

import os
import re
import sys
from collections.abc import Iterable

MAX_NAME_SIZE = 1 << 16
MAX_DEMANGLED_SIZE = 1 << 20
MAX_FAILURES = 4  # in one call; the names after them stay mangled

_HARMLESS_SIZE, _HARMLESS_REFERENCES = 512, 8  # a reference at most doubles the output
_REFERENCE = re.compile(r"(?=[ST][0-9A-Z]*_|[CD][0-5])")
_PACK_EXPANSION = re.compile(r"Dp|s[pZP]|f[lrLR]")
_MANGLED = re.compile(r"_Z[!-~]+")
_CACHE_SIZE = 1 << 16
_CHILD = f"""
import faulthandler, sys
sys.path.append(sys.argv[1])
from pycxxfilt import demangle
try:
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))
except (ImportError, ValueError, OSError):
    pass
for n, name in enumerate(sys.stdin.read().split()):
    if n % 32 == 0:
        faulthandler.dump_traceback_later(10, exit=True)
    try:
        text = demangle(name) or name
    except ValueError:
        text = name
    print(text if len(text) <= min({MAX_DEMANGLED_SIZE}, 1000 * len(name)) else name, flush=True)
"""

_known: dict[str, str] = {}


def demangle(name: str) -> str:
    """The demangled name, or the name itself. For many names, `demangle_all` is much quicker.

    >>> demangle("_Z4axpyfPKfPf")
    'axpy(float, float const*, float*)'
    """
    return demangle_all([name])[0]


def demangle_all(names: Iterable[str]) -> list[str]:
    names = list(names)
    found: dict[str, str] = {}
    risky = []
    for name in dict.fromkeys(names):
        if (known := _known.get(name)) is not None:
            found[name] = known
        elif len(name) <= MAX_NAME_SIZE and _MANGLED.fullmatch(name):
            if _is_harmless(name):
                found[name] = _demangle_here(name)
            else:
                risky.append(name)
    found |= _demangle_apart(risky)
    if len(_known) > _CACHE_SIZE:
        _known.clear()
    _known.update(found)
    return [found.get(name, name) for name in names]


def _is_harmless(name: str) -> bool:
    return (
        len(name) <= _HARMLESS_SIZE
        and len(_REFERENCE.findall(name)) <= _HARMLESS_REFERENCES
        and len(_PACK_EXPANSION.findall(name)) <= 1
    )


def _demangle_here(name: str) -> str:
    import pycxxfilt

    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


def _demangle_apart(names: list[str]) -> dict[str, str]:
    if not names:
        return {}
    import subprocess

    import pycxxfilt

    home = os.path.dirname(os.path.dirname(pycxxfilt.__file__))
    command = [sys.executable, "-I", "-S", "-c", _CHILD, home]
    found: dict[str, str] = {}
    for _ in range(MAX_FAILURES):
        try:
            child = subprocess.run(command, input="\n".join(names).encode(), capture_output=True)
        except OSError:
            break
        texts = child.stdout.decode(errors="replace").replace("\r", "").split("\n")[:-1]
        found.update(zip(names, texts, strict=False))
        if not (names := names[len(texts) + 1 :]):
            break
    return found
