"""A command through the exec door, beside bare bubblewrap."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from statistics import median

from harness import process, tools
from harness.bench import Bench, require
from harness.doorward import Site, bearer
from harness.report import Figure, Target, ratio

NEEDS = [tools.DOORWARD, tools.BUBBLEWRAP]

# The same namespaces and workspace, with no filter, Landlock, limit or record.
BARE = """--unshare-all --unshare-user --die-with-parent --new-session --cap-drop ALL --clearenv
    --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64
    --proc /proc --dev /dev --tmpfs /tmp --chdir /workspace"""


def milliseconds(seconds: int, once: Callable[[], None]) -> float:
    """The median time of one call after another."""
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        once()
        times.append(time.perf_counter() - start)
    return median(times) * 1000


def measure(bench: Bench) -> Iterator[Figure]:
    argv = [
        tools.BUBBLEWRAP.path,
        *BARE.split(),
        "--bind",
        str(bench.folder()),
        "/workspace",
        "true",
    ]

    def bare() -> None:
        _, status = os.waitpid(os.posix_spawn(argv[0], argv, {}), 0)
        require(status == 0, "bare bubblewrap failed")

    agents = {"private": {"role": "worker"}, "shared": {"role": "worker", "workspace": "project"}}
    site, answered = Site(bench.folder()), 0
    (site.folder / "project").mkdir()
    with (
        site.serving({"roles": {"worker": {"exec": [["true"]]}}, "agents": agents}) as doorward,
        closing(HTTPConnection(process.HOST, doorward.server.port, timeout=60)) as connection,
    ):

        def door(token: str) -> None:
            nonlocal answered
            connection.request("POST", "/v1/exec", b'{"command": ["true"]}', bearer(token))
            answer = connection.getresponse().read()
            require(b'"exit":0,' in answer, f"the exec door answered {answer!r}")
            answered += 1

        doors = [partial(door, doorward.open_runs(agent, 1)[0].token) for agent in agents]
        contenders: list[Callable[[], None]] = [*doors, bare]
        before = site.events()
        private, shared, alone = bench.compare(contenders, partial(milliseconds, bench.seconds))
        require(site.events() - before == 2 * answered, "not every command has its two events")
    yield Figure("`true` in bare bubblewrap", alone, "ms")
    yield Figure("`true` through the exec door", private, "ms")
    yield ratio("time against bare bubblewrap", private, alone, Target("at most", 1.5))
    yield Figure("in a shared workspace", shared, "ms")
    yield ratio("that time against bare bubblewrap", shared, alone, Target("at most", 1.5))
