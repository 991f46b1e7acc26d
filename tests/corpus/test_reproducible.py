"""The same input gives the same bytes, in any process and on either backend."""

import os
import random
import socket
import subprocess
import sys

import psutil
import pytest
from distributed import Client, LocalCluster

import gfxflow
from gfxflow.corpus import cluster as cluster_backend
from gfxflow.corpus.inputs import find_inputs
from gfxflow.corpus.scanning import run_scan
from tests.corpus.builds import (
    built,
    contents,
    eventually,
    finish,
    start,
    tree,
    variant,
    workers_of,
)

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "silence_logs": 50,
}

KILLED_MIDWAY = """
import os, signal, sys
from gfxflow.corpus.inputs import find_inputs
from gfxflow.corpus.scanning import run_scan

def report(progress):
    if progress.analysed >= 4:
        print(flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)

run_scan(find_inputs((path, None) for path in sys.argv[2:]), sys.argv[1], jobs=2, report=report)
"""

EVERY_OUTPUT = """
import sys
import gfxflow
from gfxflow.cli.main import main

before, after = sys.argv[1:]
for command in ("ls", "kernels", "check", "prove"):
    main([command, "sample:tour", "--json"])
main(["check", "sample:bad-descriptor", "--json"])
main(["diff", "sample:tour", "sample:spilling", "--json"])
main(["compare", before, after, "--json"])
main(["compare", before, after, "--markdown"])
obj = gfxflow.load("sample:tour", "gfx942")
function, proof, corpus = obj.function("activate"), obj.proof(), gfxflow.Corpus.read(after)
drawn = [function.cfg(), function.dataflow(), obj.call_graph()]
drawn += [proof.explain(address) for address in proof.sites.address[:3]]
for thing in [*drawn, corpus.outcomes("package")]:
    print(thing.draw().svg)
"""


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as running:
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            listening = [c for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
            assert {c.laddr.ip for c in listening} <= {"127.0.0.1"}
        yield running


@pytest.mark.sweep
def test_the_files_are_the_same_from_eight_processes_and_after_a_kill(mixed, cluster, tmp_path):
    paths = list(mixed.iterdir())
    remote = ["--scheduler", cluster.scheduler_address]
    ways = [["-j", 1], ["-j", 2], remote, ["-j", 3], [*remote, "-j", 1], [], ["--timeout", 999]]
    for seed, way in enumerate(ways):
        random.Random(seed).shuffle(paths)
        finish(start("scan", *paths, "-o", tmp_path / str(seed), *way, seed=seed + 1))

    out = tmp_path / "killed"
    command = [sys.executable, "-c", KILLED_MIDWAY, out, *paths]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as victim:
        assert victim.stdout.readline() == b"\n"
        orphans = workers_of(victim.pid)
        victim.kill()
    assert orphans and contents(out) == {}
    _, err = finish(start("scan", *reversed(paths), "-o", out, "-j", 1, seed=8))
    assert "resumed a scan that had analysed" in err
    eventually(lambda: not any(map(is_alive, orphans)))

    first, *others = map(contents, tmp_path.iterdir())
    assert len(first) == 8
    assert others == [first] * 7


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.sweep
def test_svg_and_json_are_the_same_from_eight_processes(stored, tmp_path, in_process):
    gfxflow.scan(tree(tmp_path / "in", {"loose/copy.co": built("assumed")}), tmp_path / "before")
    command = [sys.executable, "-c", EVERY_OUTPUT, tmp_path / "before", stored]
    first, *others = (
        subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": str(seed)})
        for seed in range(8)
    )
    assert first.count(b"</svg>") == 7 and first.count(b"[\n{") >= 6
    assert others == [first] * 7


def test_a_client_spreads_the_work_and_stays_open(cluster, tmp_path):
    folder = tree(tmp_path, {f"{n}.co": variant(built("proven"), n) for n in range(24)})
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)

        def executed():
            return client.run(lambda dask_worker: dask_worker.state.executed_count)

        before = executed()
        corpus = gfxflow.scan(folder, scheduler=client)
        shares = [count - before[address] for address, count in executed().items()]
    assert list(corpus.objects.outcome) == ["proven"] * 24
    assert len(shares) == 2 and min(shares) > 0
    assert workers_of() == []


def test_a_timeout_on_the_cluster_is_the_same_row(cluster):
    local, remote = (
        gfxflow.scan("sample:fallthrough", timeout=1e-9, scheduler=scheduler)
        for scheduler in (None, cluster.scheduler_address)
    )
    assert list(remote.objects.reason) == ["timeout"]
    assert remote.manifest == local.manifest


def test_a_worker_with_other_code_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(cluster_backend, "analyser_id", lambda: "another")
    with pytest.raises(gfxflow.Error, match="another version of gfxflow"):
        gfxflow.scan("sample:tour", scheduler=cluster.scheduler_address)


def test_the_work_of_a_lost_dask_worker_is_done_by_another(cluster, mixed, stored, tmp_path):
    victims = [next(iter(cluster.workers.values())).pid]

    def report(progress):
        if progress.objects >= 8 and victims:
            psutil.Process(victims.pop()).kill()

    inputs = find_inputs([(str(mixed), None)])
    run_scan(inputs, tmp_path, scheduler=cluster.scheduler_address, report=report)
    assert not victims and contents(tmp_path) == contents(stored)


def test_a_cluster_without_workers_is_given_up(monkeypatch):
    monkeypatch.setattr(cluster_backend, "_LEAST_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(cluster_backend, "_POLL_SECONDS", 0.1)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as empty,
        pytest.warns(UserWarning, match="waiting for the cluster"),
        pytest.raises(gfxflow.Error, match="no workers"),
    ):
        gfxflow.scan("sample:tour", scheduler=empty.scheduler_address, timeout=0.1)


def test_a_scheduler_that_does_not_answer_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_backend, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(gfxflow.Error, match=f"{address}: cannot reach a Dask scheduler"):
            gfxflow.scan("sample:tour", tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(gfxflow.UnsupportedError, match="`cluster` extra"):
        gfxflow.scan("sample:tour", scheduler="unused")
