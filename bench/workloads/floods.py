"""One caller floods each resource in turn, beside another caller's checks and the kill switch."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from statistics import quantiles
from typing import Any

from harness import process, sdks, tools
from harness.bench import Bench, require
from harness.doorward import Doorward, Run, Site, bearer
from harness.report import Figure, Table, Target, ratio

NEEDS = [tools.DOORWARD, tools.BUBBLEWRAP, sdks.NODE]

FLOODER = str(tools.BENCH / "clients/flooder.py")
UPSTREAM = str(tools.BENCH / "harness/flood_upstream.js")
CAP_MEGABYTES = 2000
FLOODS = [
    "connections with no key",
    "connections with a key",
    "wrong keys",
    "checks",
    "waiting approvals",
    "refusals of 10 MB",
    "dense requests",
    "conversations of 2 MB",
    "answers of 100 MB",
    "dense answers",
    "commands",
    "long reads",
]


def policy(port: int) -> dict[str, Any]:
    models = ["silent", "long", "dense"]
    grants = {"tools": ["ping", "wire"], "models": models, "exec": [["sleep", "..."]]}
    url = f"http://{process.HOST}:{port}"
    return {
        "tools": {"wire": {"risk": "high"}},
        "roles": {"worker": grants},
        "agents": {"assistant": {"role": "worker"}},
        "models": {name: {"api": "openai", "url": f"{url}/{name}"} for name in models},
    }


@contextmanager
def capped(server: process.Server) -> Iterator[None]:
    """Kills the server once it has had more memory than the cap, as a container's limit would."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.1):
            if server.peak_megabytes() > CAP_MEGABYTES:
                os.kill(server.pid, signal.SIGKILL)
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def slowest_percent(doorward: Doorward, run: Run, seconds: int) -> float:
    """The 99th percentile of checks, in ms. Each tenth has a new connection, and all must pass."""
    times, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        with closing(HTTPConnection(process.HOST, doorward.server.port, timeout=60)) as connection:
            for _ in range(10):
                start = time.perf_counter()
                path = f"/v1/runs/{run.id}/check"
                connection.request("POST", path, b'{"tool": "ping"}', bearer(run.token))
                answer = connection.getresponse().read()
                times.append(time.perf_counter() - start)
                require(b'"verdict":"allow"' in answer, f"a check got {answer!r}")
                time.sleep(0.001)
    return quantiles(times, n=100)[-1] * 1000


@contextmanager
def flooding(doorward: Doorward, flood: str, runs: list[Run], seconds: int) -> Iterator[None]:
    tokens = json.dumps({run.id: run.token for run in runs})
    command = [sys.executable, FLOODER, flood, str(doorward.server.port), str(seconds), tokens]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as flooder:
        try:
            require(bool(flooder.stdout and flooder.stdout.readline()), f"{flood}: no flood")
            yield
            require(flooder.poll() is None, f"{flood}: the flood ended early")
        finally:
            flooder.kill()


def withstand(bench: Bench, upstream: int, flood: str) -> dict[str, float]:
    site = Site(bench.folder())
    keys = [site.key("--agent", "assistant", user=f"{user}@example.com") for user in "ab"]
    administrator = site.administrator()
    with site.serving(policy(upstream)) as doorward, capped(doorward.server):
        runs = doorward.open_runs("assistant", 8, keys[0])
        [other] = doorward.open_runs("assistant", 1, keys[1])
        quiet = slowest_percent(doorward, other, bench.seconds)
        with flooding(doorward, flood, runs, bench.seconds + 30):
            flooded = slowest_percent(doorward, other, bench.seconds)
            # What the flood takes must be there for the other caller too.
            path, text = f"/v1/runs/{other.id}", "x" * 200_000
            held = doorward.ask(
                "POST", f"{path}/check", other.token, {"tool": "wire", "args": {"text": text}}
            )
            require(held["verdict"] == "hold", f"{flood}: a call to be held got {held}")
            doorward.ask("POST", "/v1/exec", other.token, {"command": ["sleep", "0"]})
            doorward.ask("GET", f"{path}/events", other.token)
            start = time.perf_counter()
            doorward.ask("POST", "/v1/suspend", administrator, {"agent": "assistant"})
            suspension = (time.perf_counter() - start) * 1000
            peak = doorward.server.peak_megabytes()
        disk = site.bytes_on_disk() / 1e6
    return {
        "quiet ms": quiet,
        "flooded ms": flooded,
        "suspend ms": suspension,
        "peak MB": peak,
        "disk MB": disk,
    }


def measure(bench: Bench) -> Iterator[Figure | Table]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    port = process.free_port()
    with process.serving([sdks.NODE.path, UPSTREAM, str(port)], port, bench.folder()):
        rows = {flood: withstand(bench, port, flood) for flood in FLOODS}
    yield Table("99th percentile of another's checks", rows)
    for flood, row in rows.items():
        yield ratio(
            f"{flood}: against quiet", row["flooded ms"], row["quiet ms"], Target("at most", 10)
        )
    slowest, peak = (max(row[it] for row in rows.values()) for it in ["suspend ms", "peak MB"])
    yield Figure("the slowest suspension", slowest, "ms", Target("under", 1000))
    yield Figure("the most memory", peak, "MB", Target("under", CAP_MEGABYTES))
