"""A private PostgreSQL cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import PIPE, Popen

from harness import tools
from harness.bench import require
from harness.doorward import PSQL

SERVER = tools.debian("pg_ctlcluster", package="postgresql")
NEEDS = [SERVER, PSQL, tools.debian("openssl", package="openssl")]


@contextmanager
def database() -> Iterator[str]:
    """The URL of a database in a private cluster, which lasts until the script's input closes."""
    announce = ["sh", "-c", 'echo "$DOORWARD_TEST_POSTGRES" && cat']
    command = [str(tools.REPOSITORY / "scripts/with-postgres"), *announce]
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as script:
        cluster = next(iter(script.stdout or []), "").strip()
        require(bool(cluster), "PostgreSQL did not start")
        yield f"{cluster}/postgres"
