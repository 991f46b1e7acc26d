"""The file that a source names, with some of its code objects replaced."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

from gfxflow.binary.blobs import Blob
from gfxflow.binary.containers.pipes import root_node
from gfxflow.binary.containers.tree import COMPRESSED, Container, Leaf, TreeNode
from gfxflow.binary.containers.walk import split_source
from gfxflow.binary.repacking import bundles, hosts, wheels
from gfxflow.errors import Error, UnsupportedError

Changes: TypeAlias = Mapping[tuple[str, ...], bytes]
"""New code objects, by the steps that lead to them from the source."""


def repacking(source: str, changes: Changes) -> Callable[[], bytes]:
    """Return what makes the new file. One of a kind that cannot be written is refused at once."""
    path, steps = split_source(source)
    if os.path.isdir(path):
        raise UnsupportedError("a folder cannot be written")
    node = root_node(path)
    for step in steps:
        node = _container(node).children[step]
    return _repacking(node, changes)


def _repacking(node: TreeNode, changes: Changes) -> Callable[[], bytes]:
    blob, content = node.part.content, node.content()
    if not isinstance(blob, Blob):
        raise UnsupportedError("a bundle cannot be written apart from the file that holds it")
    if not changes:
        return lambda: bytes(blob.read())
    if blob.head().startswith(tuple(COMPRESSED)):
        raise UnsupportedError("a compressed file cannot be written")
    if isinstance(content, Leaf):
        return lambda: changes[()]
    content = _container(node)
    inside = [(content.children[step], rest) for step, rest in _by_first_step(changes).items()]
    if content.kpacks:
        raise UnsupportedError("a kpack archive cannot be written")
    if any(child.part.embedded for child, _ in inside):
        raise UnsupportedError("a file with code objects embedded in its data cannot be written")
    if content.what == "zip archive":
        members = {child.part.name: _repacking(child, rest) for child, rest in inside}
        return lambda: wheels.with_members(blob.read(), {n: make() for n, make in members.items()})
    if content.host:
        hosts.fat_binary(blob.read())
    elif content.what != "bundle":
        raise UnsupportedError(
            f"{'an' if content.what[0] == 'a' else 'a'} {content.what} cannot be written"
        )
    elif isinstance(inside[0][0].part.content, Blob):
        return partial(bundles.with_entries, blob.read(), _entries(node, changes))
    entries = {int(child.part.name): _entries(child, rest) for child, rest in inside}
    return lambda: (hosts.with_bundles if content.host else _run)(blob.read(), entries)


def _run(run: memoryview, entries: Mapping[int, Mapping[int, bytes]]) -> bytes:
    old = (run[offset : offset + size] for offset, size in bundles.spans(run))
    new = [bundles.with_entries(b, entries[n]) if n in entries else b for n, b in enumerate(old)]
    return bytes(bundles.joined(list(new))[0])


def _entries(bundle: TreeNode, changes: Changes) -> dict[int, bytes]:
    children = _container(bundle).children
    positions = {step: position for position, step in enumerate(children)}
    return {
        positions[step]: _repacking(children[step], rest)()
        for step, rest in _by_first_step(changes).items()
    }


def _by_first_step(changes: Changes) -> Mapping[str, Changes]:
    found: dict[str, dict[tuple[str, ...], bytes]] = defaultdict(dict)
    for steps, data in changes.items():
        found[steps[0]][steps[1:]] = data
    return found


def _container(node: TreeNode) -> Container:
    content = node.content()
    if isinstance(content, Error):
        raise content
    assert isinstance(content, Container)
    return content
