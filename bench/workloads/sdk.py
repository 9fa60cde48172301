"""A governed call through each SDK, against two bare requests on a kept connection."""

import json
from collections.abc import Iterator
from statistics import median

from harness import process, rules, sdks, tools
from harness.bench import Bench, require
from harness.doorward import Site
from harness.report import Figure, Target, ratio

NEEDS = [tools.DOORWARD, *sdks.NEEDS]


def measure(bench: Bench) -> Iterator[Figure]:
    python = sdks.python("governed.py")
    clients = {
        "Python": [*python, "blocking"],
        "Python on asyncio": [*python, "asyncio"],
        "TypeScript": sdks.typescript("governed.mjs"),
    }
    site = Site(bench.folder())
    with site.serving(rules.policy()) as doorward:
        for name, command in clients.items():
            [run], before = doorward.open_runs(rules.AGENT, 1), site.events()
            given = [
                str(doorward.server.port),
                run.id,
                run.token,
                str(bench.seconds * bench.rounds),
            ]
            # Each client alternates the two ways, and prints how many milliseconds each call took.
            bare, governed = json.loads(process.output([*command, *given], site.folder))
            events = 2 * len(bare + governed)
            require(site.events() - before == events, f"{name} did not record {events} events")
            yield Figure(f"{name}, two bare requests, median", median(bare), "ms")
            yield Figure(f"{name}, a governed call, median", median(governed), "ms")
            yield ratio(
                f"{name}, against the bare requests",
                median(governed),
                median(bare),
                Target("at most", 1.2),
            )
