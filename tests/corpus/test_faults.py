"""Workers that die or hang, and scans that are stopped. The processes and signals are real."""

import _thread
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

import gfxflow
from gfxflow.api.jobs import each
from gfxflow.corpus import journal, worker
from gfxflow.corpus.inputs import find_inputs
from gfxflow.corpus.scanning import run_scan
from tests.corpus.builds import built, contents, eventually, start, tree, variant, workers_of


@pytest.fixture
def five(tmp_path):
    return tree(tmp_path / "in", {f"{n}.co": variant(built("proven"), n) for n in range(5)})


def strike(monkeypatch, victim, action):
    """Act on the worker just as it is given an object."""
    ask = worker._Child.ask

    def struck(self, question, timeout):
        if victim in question:
            action(psutil.Process(self.process.pid))
        return ask(self, question, timeout)

    monkeypatch.setattr(worker._Child, "ask", struck)


def stop_after(number):
    def report(progress):
        if progress.analysed >= number:
            raise KeyboardInterrupt

    return report


def scan_until(folder, out, number, **options):
    with pytest.raises(KeyboardInterrupt):
        run_scan(
            find_inputs([(str(folder), None)]), out, jobs=1, report=stop_after(number), **options
        )


@pytest.mark.parametrize(
    ("action", "reason"),
    [(psutil.Process.kill, "worker-died"), (psutil.Process.suspend, "timeout")],
)
def test_a_lost_worker_costs_one_row(action, reason, five, monkeypatch):
    strike(monkeypatch, (five / "2.co").read_bytes(), action)
    objects = gfxflow.scan(five, jobs=1, timeout=5).objects
    assert list(objects.outcome) == ["proven", "proven", "error", "proven", "proven"]
    assert (objects.reason[2], objects.target[2]) == (reason, "gfx900")
    assert workers_of() == []


def test_only_the_object_to_blame_in_a_batch_is_an_error(monkeypatch):
    objects = [variant(built("proven"), n) for n in range(3)]
    strike(monkeypatch, objects[1], psutil.Process.kill)
    workers = worker.Workers()
    outcomes = [result.facts["outcome"] for result in workers.analyse(objects, 60)]
    workers.release()
    assert outcomes == ["proven", "error", "proven"]


def test_a_worker_that_dies_while_idle_costs_nothing():
    workers = worker.Workers()
    first = workers.analyse([built("proven")], 60)
    (child,) = workers_of()
    child.kill()
    eventually(lambda: workers._idle[0].process.poll())
    assert workers.analyse([built("proven")], 60) == first
    workers.release()


def test_a_worker_that_cannot_start_says_why(five, monkeypatch):
    monkeypatch.setattr(worker, "_BOOT", "import no_such_module")
    with pytest.raises(gfxflow.Error, match=r"cannot start a worker process: .*no_such_module"):
        gfxflow.scan(five, jobs=1)


def test_the_objects_of_one_file_are_spread_over_the_jobs(monkeypatch):
    used, both = set(), threading.Event()

    def hold(process):  # or one worker may do all three before the other has started
        used.add(process.pid)
        if len(used) == 2:
            both.set()
        both.wait(20)

    for obj in gfxflow.open("sample:tour"):
        strike(monkeypatch, obj.data, hold)
    gfxflow.scan("sample:tour", jobs=2)
    assert len(used) == 2


def test_a_stopped_scan_does_only_the_rest(five, tmp_path, stored, corpus, in_process):
    corpus.save(out := tmp_path / "out")
    scan_until(five, out, 3)
    assert contents(out) == contents(stored)
    (five / "0.co").write_bytes(built("unresolved"))
    (five / "1.co").unlink()
    done = len(in_process)
    gfxflow.scan(five, out, jobs=1)
    assert in_process[done:] == [(five / f"{n}.co").read_bytes() for n in (0, 3, 4)]
    gfxflow.scan(five, tmp_path / "afresh", jobs=1)
    assert contents(out) == contents(tmp_path / "afresh")
    assert not (out / ".gfxflow").exists()


def test_a_timeout_is_tried_again_on_resuming(five, tmp_path):
    scan_until(five, tmp_path / "out", 1, timeout=1e-9)
    assert set(gfxflow.scan(five, tmp_path / "out", jobs=1).objects.outcome) == {"proven"}


@pytest.mark.parametrize("spoiled", ["journal", "version"])
def test_work_that_cannot_be_trusted_is_redone(spoiled, five, tmp_path, monkeypatch, in_process):
    scan_until(five, tmp_path / "out", 2)
    if spoiled == "journal":
        (tmp_path / "out/.gfxflow/journal").write_bytes(b"rubbish" * 1000)
    else:
        monkeypatch.setattr(journal, "analyser_id", lambda: "another")
    in_process.clear()
    assert len(gfxflow.scan(five, tmp_path / "out", jobs=1).objects) == len(in_process) == 5


def test_control_c_ends_the_command_and_its_workers_quietly(five, tmp_path):
    process = start("scan", five, "-o", tmp_path / "out", "-j", 1)
    child = eventually(lambda: workers_of(process.pid))[0]
    child.suspend()
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=60)
    assert (process.returncode, err.strip(), child.is_running()) == (130, "", False)


@pytest.mark.parametrize(
    "work",
    [
        lambda: gfxflow.scan("sample:tour", jobs=1),
        lambda: list(each(repr, [gfxflow.open("sample:tour")[0]], jobs=2)),
    ],
    ids=["scan", "jobs"],
)
def test_a_control_c_that_wakes_no_thread_still_ends_the_wait_for_a_worker(work, monkeypatch):
    ended, gave_up = threading.Event(), []
    kill = worker.Workers.kill

    def hang(self, question, timeout):
        time.sleep(0.3)  # lets the main thread start its wait
        _thread.interrupt_main()  # marks the signal as pending, and breaks no system call
        gave_up.append(not ended.wait(30))

    monkeypatch.setattr(worker._Child, "ask", hang)
    monkeypatch.setattr(worker.Workers, "kill", lambda self: (kill(self), ended.set()))
    with pytest.raises(KeyboardInterrupt):
        work()
    assert gave_up == [False]


def test_a_script_needs_no_main_guard(tmp_path):
    script = "import gfxflow\nprint(len(gfxflow.scan('sample:tour', jobs=2).objects))"
    tree(tmp_path, {"script.py": script.encode()})
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"]) == b"3\n"
