"""What the names of packages and libraries say, and what in them changes from build to build."""

import re

_PACKAGE_SUFFIX = re.compile(r"\.(whl|deb|conda|zip|tgz|txz|tar(\.\w+)?)$")
_WHEEL = re.compile(r"([^-]+)(-\d[^-]*)(-[^-]+){3,4}\.whl")
_DEB = re.compile(r"([^_]+)(_[^_]+)(_[^_]+)?\.deb")
_CHANGING = re.compile(
    r"""(?<=\.so)(\.\w+)+$                              # libx.so.1.2
      | (?<=\.tar)\.\w+$                                # data.tar.xz
      | (?<=cpython)-\d+t? | (?<=\.cp)\d+t?(?=-) | (?<=^python)3\.\d+t?$
      | (^|[-_.])v?\d+(\.\d+)+((a|b|rc|\.?post|\.?dev|[-+])\d+)*(?![^\W_])
      | (^|[-_.])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{8,}(?![^\W_])   # auditwheel's, a commit's
      | ^[A-Z2-7]{52}$                                  # a folder of Triton's cache
    """,
    re.VERBOSE,
)


def is_package(file_name: str) -> bool:
    return _PACKAGE_SUFFIX.search(file_name) is not None


def package_name(file_name: str) -> str:
    """A package's name and version.

    >>> package_name("cupy_rocm_7_0-14.2.0-cp312-cp312-manylinux2014_x86_64.whl")
    'cupy_rocm_7_0-14.2.0'
    """
    match = _WHEEL.fullmatch(file_name) or _DEB.fullmatch(file_name)
    return match[1] + match[2] if match else _PACKAGE_SUFFIX.sub("", file_name)


def without_version(name: str) -> str:
    """A file's or folder's name, less its versions and build hashes.

    >>> without_version("librocrand1_5.3.3-4_amd64.deb"), without_version("librocrand.so.1.1")
    ('librocrand1.deb', 'librocrand.so')
    """
    if match := _WHEEL.fullmatch(name) or _DEB.fullmatch(name):
        return match[1].lower() + name[-4:]
    return _CHANGING.sub("", name)
