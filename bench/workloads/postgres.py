"""The check rate on PostgreSQL, against SQLite."""

from collections.abc import Iterator

from harness import postgres, rules, tools
from harness.bench import Bench
from harness.doorward import Site
from harness.report import Figure, Target, ratio

NEEDS = [tools.DOORWARD, tools.WRK, *postgres.NEEDS]


def measure(bench: Bench) -> Iterator[Figure]:
    with (
        postgres.database() as url,
        Site(bench.folder()).serving(rules.policy()) as embedded,
        Site(bench.folder(), url).serving(rules.policy()) as shared,
    ):
        loads = [rules.check_load(doorward) for doorward in (embedded, shared)]
        sqlite, server = bench.compare(loads, lambda load: load.run(64, bench.seconds).rate)
    yield Figure("SQLite, 64 connections", sqlite, "/s")
    yield Figure("PostgreSQL, 64 connections", server, "/s")
    yield ratio("rate against SQLite", server, sqlite, Target("at least", 1 / 3))
