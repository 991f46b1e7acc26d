"""Symbols without the parts that change from one build to the next."""

import re
from collections.abc import Iterable

from gfxflow.binary.names import demangle_all

_UNIT_ID = re.compile(
    r"""\.(intern|static|llvm|__uniq)\.[0-9a-f]+    # HIP, ThinLTO, unique internal names
      | __(intern|static)__[0-9a-f]+                # CUDA
      | (?<=^__omp_offloading)(_[0-9a-f]+){2}(?=_)  # the source file's device and inode
    """,
    re.VERBOSE,
)
# A symbol does not say which namespaces are inline. These are the forms that carry a version.
_VERSION = re.compile(
    r"""\b( [A-Z]+_\d\w*_NS             # ROCPRIM_400000_NS, THRUST_200700_400000_NS
          | __(cxx|ndk)?\d+             # std::__1, std::__cxx11
          | (_*[vV]_?|lts_)\d[\d_]*     # sycl::_V1, fmt::v11, absl::lts_20240722
        )::
      | \[abi:\w+\]
    """,
    re.VERBOSE,
)


def without_unit_id(symbol: str) -> str:
    """Drop what makes a file's own symbol unique in the program.

    >>> without_unit_id("_ZL5scalePf.intern.8f2c01d9aa4e7b35.kd")
    '_ZL5scalePf.kd'
    """
    return _UNIT_ID.sub("", symbol)


def stable_names(symbols: Iterable[str]) -> dict[str, str]:
    """Give each symbol a name that has no compilation unit's ID and no versioned namespace.

    >>> stable_names(["_ZN7rocprim17ROCPRIM_400000_NS4sortEPi"]).popitem()[1]
    'rocprim::sort(int*)'
    """
    distinct = list(dict.fromkeys(symbols))
    texts = demangle_all(map(without_unit_id, distinct))
    return {name: _VERSION.sub("", text) for name, text in zip(distinct, texts, strict=True)}
