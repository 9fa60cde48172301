"""The check rate on PostgreSQL, against SQLite."""

from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import PIPE, Popen

from harness import rules, tools
from harness.bench import Bench, require
from harness.doorward import PSQL, Site
from harness.report import Figure, Target, ratio

SERVER = tools.debian("pg_ctlcluster", package="postgresql")
NEEDS = [tools.DOORWARD, tools.WRK, SERVER, PSQL, tools.debian("openssl", package="openssl")]


@contextmanager
def database() -> Iterator[str]:
    """The URL of a database in a private cluster, which lasts until the script's input closes."""
    announce = ["sh", "-c", 'echo "$DOORWARD_TEST_POSTGRES" && cat']
    command = [str(tools.REPOSITORY / "scripts/with-postgres"), *announce]
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as script:
        cluster = next(iter(script.stdout or []), "").strip()
        require(bool(cluster), "PostgreSQL did not start")
        yield f"{cluster}/postgres"


def measure(bench: Bench) -> Iterator[Figure]:
    with (
        database() as url,
        Site(bench.folder()).serving(rules.policy()) as embedded,
        Site(bench.folder(), url).serving(rules.policy()) as shared,
    ):
        loads = [rules.check_load(doorward) for doorward in (embedded, shared)]
        sqlite, postgres = bench.compare(loads, lambda load: load.run(64, bench.seconds).rate)
    yield Figure("SQLite, 64 connections", sqlite, "/s")
    yield Figure("PostgreSQL, 64 connections", postgres, "/s")
    yield ratio("rate against SQLite", postgres, sqlite, Target("at least", 1 / 3))
