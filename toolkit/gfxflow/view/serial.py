"""Any value in JSON's types."""

from collections.abc import Callable, Mapping, Set
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import numpy as np


def json_value(value: Any, other: Callable[[Any], Any] = str) -> Any:
    """Return a value as dicts, lists, text and numbers. ``other`` converts what is none of them.

    >>> json_value({1: {"b", "a"}, "id": b"\\xff"})
    {'1': ['a', 'b'], 'id': 'ff'}
    """
    if isinstance(value, Enum):
        value = value.value if isinstance(value.value, str) else value.name.lower()
    elif isinstance(value, np.ndarray | np.number | np.bool_):
        value = value.tolist()
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Mapping):
        return {str(json_value(key)): json_value(item, other) for key, item in value.items()}
    if isinstance(value, tuple | list | Set):
        items = [json_value(item, other) for item in value]
        return sorted(items, key=repr) if isinstance(value, Set) else items
    return other(value)
