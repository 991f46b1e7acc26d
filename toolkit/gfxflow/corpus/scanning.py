"""A scan: read each object once, have the new ones analysed, and store the tables."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from gfxflow.binary.containers.entry import EntryKind, FoundObject
from gfxflow.binary.records import printable
from gfxflow.corpus.backends import Backend, Local
from gfxflow.corpus.inputs import Input, InputFile, distinct_files, forgetting
from gfxflow.corpus.journal import Journal
from gfxflow.corpus.results import NO_EXTRAS, Extras, failure, refusal
from gfxflow.corpus.schema import Cause, Outcome
from gfxflow.corpus.store import destination
from gfxflow.errors import Error, SelectionError
from gfxflow.machine.targets import TargetId, oldest_first

DEFAULT_TIMEOUT = 600.0

_BATCH_OBJECTS = 32
_BATCH_BYTES = 1 << 20
_BATCHES_PER_STEP = 4
_NOT_MACHINE_CODE = {
    EntryKind.BITCODE: (Cause.BITCODE, "LLVM bitcode, not machine code"),
    EntryKind.SPIRV: (Cause.SPIRV, "SPIR-V, not machine code"),
    EntryKind.OTHER: (Cause.OTHER_DEVICE, "code for another kind of device"),
}


@dataclass
class Progress:
    """How far a scan is. It goes by the bytes of the files, since objects are found on the way."""

    total_bytes: int = 0
    done_bytes: float = 0
    objects: int = 0
    analysed: int = 0
    resumed: int = 0  # results that a stopped scan left


def run_scan(
    inputs: Sequence[Input],
    out: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    scheduler: object = None,
    extras: Extras = NO_EXTRAS,
    target: str | None = None,
    report: Callable[[Progress], None] | None = None,
) -> Progress:
    """Scan into the folder `out`, going on from what a stopped scan left there."""
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise Error(f"jobs must be a whole number, 1 or more, not {jobs!r}")
    if not timeout > 0:
        raise Error(f"the timeout must be more than 0 seconds, not {timeout!r}")
    with (
        closing(_backend(scheduler, jobs, timeout, extras)) as backend,
        destination(out, extras) as place,
    ):
        scanner = _Scanner(place.journal, backend, report, target)
        if report:
            sizes = (file.size() for _, file in distinct_files(inputs, place.holds))
            scanner.progress.total_bytes = sum(sizes)
        passed_over = 0
        for given, file in distinct_files(inputs, place.holds, target):
            if scanner.read(file):
                place.journal.add_file(given.source, file.name, file.sha256())
            else:
                passed_over += 1
        scanner.hand_out()
        if target is not None and scanner.other_targets and not scanner.progress.objects:
            raise _no_such_target(target, scanner.other_targets)

        from gfxflow.corpus.writer import write_scan  # slow, and the last file's memory is free

        scanner.collect(everything=True)
        with place.staging() as staged:
            write_scan(staged, place.journal, inputs, passed_over, extras, target)
    return scanner.progress


def _no_such_target(target: str, found: set[TargetId]) -> SelectionError:
    choices = ", ".join(oldest_first(found))
    return SelectionError(printable(f"no code for target {target!r}; choose from {choices}"))


def _backend(scheduler: object, jobs: int | None, timeout: float, extras: Extras) -> Backend:
    if scheduler is None:
        return Local(jobs, timeout, extras)
    from gfxflow.corpus.cluster import Cluster

    return Cluster(scheduler, jobs, timeout, extras)


class _Scanner:
    def __init__(
        self,
        journal: Journal,
        backend: Backend,
        report: Callable[[Progress], None] | None,
        target: str | None,
    ) -> None:
        self._journal, self._backend, self._report = journal, backend, report
        self._target = target
        self.other_targets: set[TargetId] = set()
        self._running: set[str] = set()
        self._batch: dict[str, bytes] = {}
        self._batch_bytes = self._batches = 0
        self.progress = Progress(resumed=len(journal))

    def read(self, file: InputFile) -> bool:
        """Note and hand out a file's objects. Return whether it had any, or was damaged."""
        progress = self.progress
        objects, start, size = progress.objects, progress.done_bytes, file.size()
        entries = forgetting(file.entries)
        while True:
            try:
                entry = next(entries, None)
            except Exception as error:
                self._note(file, file.shown, refusal(error, file.shown))
                break
            if entry is None:
                break
            if self._target is None or entry.may_be_for(self._target):
                self._note(file, entry.source, self._take(entry))
            elif entry.target:
                self.other_targets.add(entry.target)
            if self._report and entry.blob:
                reached = start + size * entry.blob.position(0)
                progress.done_bytes = max(progress.done_bytes, min(reached, start + size))
            self._tell()
            # Batches start small, so that a few objects are spread over the workers too.
            most = min(1 + self._batches // _BATCHES_PER_STEP, _BATCH_OBJECTS)
            if len(self._batch) >= most or self._batch_bytes >= _BATCH_BYTES:
                self.hand_out()
        progress.done_bytes = start + size
        self._tell()
        return progress.objects > objects

    def hand_out(self) -> None:
        """Submit the objects that wait, and return once there is room for more."""
        if self._batch:
            self._backend.submit(self._batch)
            self._batches += 1
            self._batch, self._batch_bytes = {}, 0
            self.collect()

    def collect(self, everything: bool = False) -> None:
        for results in self._backend.collect(everything):
            self._journal.add_results(results)
            self._running.difference_update(results)
            self.progress.analysed += len(results)
            self._tell()

    def _take(self, entry: FoundObject) -> dict[str, Any]:
        facts: dict[str, Any] = {"target": entry.target and str(entry.target), "size": entry.size}
        try:
            data = entry.read()
        except Exception as error:
            return facts | refusal(error, entry.source)
        facts["sha256"] = sha256 = hashlib.sha256(data).hexdigest()
        if entry.kind in _NOT_MACHINE_CODE:
            return facts | failure(*_NOT_MACHINE_CODE[entry.kind], Outcome.UNSUPPORTED)
        if sha256 not in self._running and sha256 not in self._journal:
            self._running.add(sha256)
            self._batch[sha256] = data
            self._batch_bytes += len(data)
        return facts

    def _note(self, file: InputFile, source: str, facts: dict[str, Any]) -> None:
        name = file.name + source.removeprefix(file.shown)
        self._journal.add_place(source, name, facts | {"package": file.package})
        self.progress.objects += 1

    def _tell(self) -> None:
        if self._report:
            self._report(self.progress)
