"""One side of a comparison: its fingerprints are kept, and its code objects opened on demand."""

from __future__ import annotations

import warnings
from collections import Counter
from functools import cached_property

from gfxflow.api.binary import Binary
from gfxflow.api.code_object import CodeObject
from gfxflow.api.kernels import dynamic_lds
from gfxflow.binary.containers.entry import InputWarning
from gfxflow.binary.containers.walk import Source
from gfxflow.diffing.comparison import BuildObjects
from gfxflow.diffing.fingerprints import DataPrint, ObjectPrint, Placement, fingerprint
from gfxflow.errors import Error, SelectionError, UnsupportedError
from gfxflow.view.progress import tracked
from gfxflow.view.text import listed, printable


class OpenBuild:
    """``known`` holds fingerprints by SHA-256, so that builds share what they have in common."""

    def __init__(
        self,
        source: Source | CodeObject | Binary,
        target: str | None,
        known: dict[str, ObjectPrint],
    ) -> None:
        self._holder = source if isinstance(source, CodeObject | Binary) else Binary(source, target)
        self._known = known
        self.compilers: Counter[str] = Counter()
        """The objects that each compiler made, once ``prints`` has been read."""
        self._latest: tuple[CodeObject, Placement] | None = None
        self.source: str = self._holder.source
        if isinstance(self._holder, CodeObject):
            held = [(self.source, self._holder._image.target)]
        else:
            # A verdict on what is left of a damaged build would pass for one on all of it.
            for entry in self._holder._entries:
                if entry.error and (not target or entry.may_be_for(target)):
                    raise entry.error
            self._entries = {entry.source: entry for entry in self._holder._code}
            held = [(entry.source, entry.target) for entry in self._holder._code if entry.target]
        if not held:
            raise Error(printable(f"{self.source}: holds no machine code"))
        self._held = [(at, str(each)) for at, each in held if not target or each.matches(target)]
        if not self._held:
            choices = listed(dict.fromkeys(str(each) for _, each in held), 64)
            message = f"{self.source}: no code for target {target!r}; choose from {choices}"
            raise SelectionError(printable(message))
        self.targets = list(dict.fromkeys(each for _, each in self._held))

    @cached_property
    def prints(self) -> BuildObjects:
        prints: dict[str, list[tuple[str, ObjectPrint]]] = {target: [] for target in self.targets}
        for source, target in tracked(self._held, len(self._held), "code object"):
            obj = self.object(source)
            if isinstance(obj._triton, Error):
                raise Error(printable(f"{source}: {obj._triton}"))
            if obj.sha256 not in self._known:
                self._known[obj.sha256] = self._fingerprint(obj)
            self.compilers[obj._compiler] += 1
            launched = self._known[obj.sha256].launched_with(dynamic_lds(obj, None))
            prints[target].append((source, launched))
        return prints

    def _fingerprint(self, obj: CodeObject) -> ObjectPrint:
        try:
            return fingerprint(self.placement(obj.source))
        except UnsupportedError as error:
            warnings.warn(f"{error}; it is compared by its bytes", InputWarning, stacklevel=1)
            whole = DataPrint(
                f"an object for {obj.target} that is not decoded", obj.sha256.encode(), ()
            )
            return ObjectPrint(obj.sha256, (), (whole,), is_decoded=False)

    def object(self, source: str) -> CodeObject:
        if isinstance(self._holder, CodeObject):
            return self._holder
        return self._holder._object(self._entries[source])

    def placement(self, source: str) -> Placement:
        if self._latest is None or self._latest[0].source != source:
            obj = self.object(source)
            self._latest = obj, Placement(obj._layout, lambda: obj._checker)
        return self._latest[1]
