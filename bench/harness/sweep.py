"""One step through each interface, with small and large inputs, while a bystander makes checks."""

import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from harness import postgres, process, tools
from harness.bench import Bench, require
from harness.doorward import Doorward, Site
from harness.report import Table
from harness.rules import AGENT

NEEDS = [tools.DOORWARD, tools.TIME]


@contextmanager
def site(bench: Bench) -> Iterator[Site]:
    """A new installation, on the store that was asked for."""
    with ExitStack() as cluster:
        url = cluster.enter_context(postgres.database()) if bench.postgres else None
        yield Site(bench.folder(), url)


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


@dataclass
class Step:
    milliseconds: float = 0
    megabytes: float = 0


@dataclass
class Meter:
    """Times steps, each of which must give an answer that holds `expect`."""

    doorward: Doorward
    bystander: subprocess.Popen[bytes]
    administrator: str
    session: Mapping[str, str]
    column: str = ""
    """The input that the next steps are filed under."""
    times: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    waits: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    peaks: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @contextmanager
    def timing(self, name: str) -> Iterator[Step]:
        """What the block leaves at zero is its own time, and the server's memory."""
        self.longest_wait()
        self.doorward.server.forget_peak()
        step, start = Step(), time.perf_counter()
        yield step
        took = step.milliseconds or (time.perf_counter() - start) * 1000
        self.times.setdefault(name, {}).setdefault(self.column, []).append(took)
        self.waits[name] = max(self.waits[name], self.longest_wait())
        peak = step.megabytes or self.doorward.server.peak_megabytes()
        self.peaks[name] = max(self.peaks[name], peak)

    def longest_wait(self) -> float:
        """Of the bystander's checks since this was last asked."""
        assert self.bystander.stdin and self.bystander.stdout
        self.bystander.stdin.write(b"\n")
        line = self.bystander.stdout.readline()
        require(bool(line), "the bystander's check failed")
        return float(line)

    def send(
        self, name: str, path: str, headers: Mapping[str, str], expect: str, body: object = None
    ) -> bytes:
        method, encoded = ("GET", None) if body is None else ("POST", encode(body))
        with self.timing(name):
            answer = self.doorward.send(method, path, headers, encoded)
        require(expect.encode() in answer, f"{name}: no {expect} in {answer[:500]!r}")
        return answer

    def ask(
        self, name: str, path: str, headers: Mapping[str, str], expect: str, body: object
    ) -> Any:
        return json.loads(self.send(name, path, headers, expect, body))

    def page(self, name: str, path: str, expect: str) -> None:
        self.send(f"console, {name}", f"/console{path}", self.session, expect)

    def local(self, name: str, arguments: Sequence[str], expect: str) -> None:
        """A command that opens the store itself."""
        self.command(name, self.doorward.site.command(*arguments), expect)

    def command(
        self, name: str, command: Sequence[str], expect: str, given: bytes = b"", key: str = ""
    ) -> None:
        with self.timing(name) as step:
            printed = self.run(command, step, given, key)
        require(expect.encode() in printed, f"{name}: no {expect} in {printed[:500]!r}")

    def run(self, command: Sequence[str], step: Step, given: bytes, key: str) -> bytes:
        """Gives what a command printed, and notes its memory."""
        folder = self.doorward.site.folder
        env = process.environment(folder) | {"DOORWARD_URL": self.doorward.url}
        env["DOORWARD_API_KEY"] = key or self.administrator
        measured = [tools.TIME.path, "-f%M", "-opeak", *command]
        done = subprocess.run(
            measured, cwd=folder, env=env, input=given, capture_output=True, check=False
        )
        require(done.returncode == 0, f"{command}: {(done.stderr + done.stdout)[:500]!r}")
        step.megabytes = int((folder / "peak").read_text()) * 1024 / 1e6
        return done.stdout

    def table(self) -> Table:
        rows = {
            name: {column: median(samples) for column, samples in columns.items()}
            | {"others wait": self.waits[name], "peak MB": self.peaks[name]}
            for name, columns in self.times.items()
        }
        return Table("milliseconds", rows)


@contextmanager
def metering(doorward: Doorward) -> Iterator[Meter]:
    [run], key = doorward.open_runs(AGENT, 1), doorward.site.administrator()
    script = str(tools.BENCH / "clients/bystander.py")
    command = [sys.executable, script, str(doorward.server.port), run.id, run.token]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bystander:
        yield Meter(doorward, bystander, key, doorward.sign_in(key))
