"""A Doorward installation in a scratch folder, and its server."""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from harness import process, tools
from harness.bench import require
from harness.wrk import Load, Request

PSQL = tools.debian("psql", package="postgresql")


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


@dataclass(frozen=True)
class Run:
    id: str
    token: str


@dataclass(frozen=True)
class Site:
    folder: Path
    database: str | None = None
    """A PostgreSQL URL, in place of SQLite."""

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def command(self, *arguments: str) -> list[str]:
        database = ["--database", self.database] if self.database else []
        return [tools.DOORWARD.path, *arguments, "--data", str(self.data), *database]

    def key(self, *options: str, user: str = "operator@example.com") -> str:
        """A new key. `options` are those of `key create`."""
        command = self.command("key", "create", "--user", user, *options)
        return process.output(command, self.folder).strip()

    def administrator(self) -> str:
        return self.key("--admin", user="administrator@example.com")

    def sqlite(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.data / "doorward.db"))

    def events(self) -> int:
        """How many are stored, by the database's word and not the server's."""
        if self.database:
            query = "SELECT count(*) FROM doorward_events"
            return int(process.output([PSQL.path, "-XAtc", query, self.database], self.folder))
        with self.sqlite() as database:
            return int(database.execute("SELECT max(seq) + 1 FROM events").fetchone()[0])

    def bytes_on_disk(self) -> int:
        return sum(file.stat().st_size for file in self.data.iterdir())

    @contextmanager
    def serving(
        self, policy: Mapping[str, Any], env: Mapping[str, str] | None = None
    ) -> Iterator["Doorward"]:
        """Serves `policy`. Afterwards, the ledger must hold an event for each answer to a load."""
        (self.folder / "doorward.yaml").write_text(json.dumps(policy))
        port = process.free_port()
        command = self.command("serve", "--listen", f"{process.HOST}:{port}")
        with process.serving(command, port, self.folder, env) as server:
            doorward = Doorward(self, server)
            doorward.ask("GET", "/healthz")
            before = self.events()
            yield doorward
        recorded, answered = self.events() - before, sum(it.answered for it in doorward.loads)
        require(recorded >= answered, f"{answered} calls were answered, but {recorded} recorded")


@dataclass
class Doorward:
    site: Site
    server: process.Server
    loads: list[Load] = field(default_factory=list)

    @property
    def url(self) -> str:
        return f"http://{process.HOST}:{self.server.port}"

    def ask(self, method: str, path: str, key: str = "", body: object = None) -> Any:
        """Sends one request, which must succeed, and gives the answer's JSON."""
        encoded = None if body is None else json.dumps(body).encode()
        return json.loads(self.send(method, path, bearer(key) if key else {}, encoded))

    def send(self, method: str, path: str, headers: Mapping[str, str], body: bytes | None) -> bytes:
        with closing(HTTPConnection(process.HOST, self.server.port, timeout=60)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json", **headers})
            answer = connection.getresponse()
            text = answer.read()
        require(200 <= answer.status < 300, f"{method} {path}: {answer.status} {text[:500]!r}")
        return text

    def sign_in(self, key: str) -> dict[str, str]:
        """The headers of a session in the console."""
        url, cookies = f"{self.url}/console/sign-in", CookieJar()
        browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(cookies))
        with browser.open(url) as page:
            [csrf] = re.findall(r'name="csrf" value="(\w+)"', page.read().decode())
        browser.open(url, urlencode({"csrf": csrf, "key": key}).encode()).close()
        return {"Cookie": "; ".join(f"{cookie.name}={cookie.value}" for cookie in cookies)}

    def open_runs(self, agent: str, count: int, key: str | None = None) -> list[Run]:
        key = key or self.site.key("--agent", agent)
        opened = (self.ask("POST", "/v1/runs", key, {"agent": agent}) for _ in range(count))
        return [Run(run["id"], run["token"]) for run in opened]

    def load(self, requests: Sequence[Request]) -> Load:
        """A load of which every answer has to be in the ledger."""
        self.loads.append(Load(self.server.port, requests))
        return self.loads[-1]
