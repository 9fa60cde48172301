"""Durable checks over HTTP, beside OPA and the floor server."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import process, rules, tools
from harness.bench import Bench, require
from harness.doorward import Site
from harness.report import Figure, Target, ratio
from harness.wrk import Load, Request

OPA = tools.conda("opa", package="opa=1.17")
FLOOR = tools.crate("floor")
NEEDS = [tools.DOORWARD, tools.WRK, OPA, FLOOR]

DOORWARD, LOGGING, SILENT, FLOOR_SERVER = "Doorward", "logging OPA", "silent OPA", "floor server"


def rego_policy() -> str:
    """OPA indexes these rules by the tool's name."""
    return 'package gate\ndefault verdict := "allow"\n' + "\n".join(
        f'verdict := "deny" if {{ input.tool == "{tool}"; input.args.amount > {most} }}'
        for tool, most in rules.ceilings()
    )


@contextmanager
def opa(folder: Path, logging: bool) -> Iterator[Load]:
    (folder / "gate.rego").write_text(rego_policy())
    port = process.free_port()
    command = [OPA.path, "run", "--server", f"--addr={process.HOST}:{port}", "gate.rego"]
    command += ["--skip-version-check", "--log-level=error"]
    command += ["--set=decision_logs.console=true"] if logging else []
    requests = [
        Request("/v1/data/gate/verdict", f'{{"input":{call.body}}}', f'"result":"{call.verdict}"')
        for call in rules.calls()
    ]
    load = Load(port, requests)
    with process.serving(command, port, folder) as server:
        load.warm_up()
        yield load
    with server.log.open("rb") as log:
        logged = sum(b'"decision_id"' in line for line in log)
    require(logged >= load.answered if logging else logged == 0, f"OPA logged {logged} decisions")


@contextmanager
def floor(folder: Path) -> Iterator[Load]:
    port = process.free_port()
    load = Load(port, [Request("/check", call.body, '"allow"') for call in rules.calls()])
    with process.serving([FLOOR.path, f"{process.HOST}:{port}"], port, folder):
        load.warm_up()
        yield load


def measure(bench: Bench) -> Iterator[Figure]:
    site = Site(bench.folder())
    with ExitStack() as servers:
        doorward = servers.enter_context(site.serving(rules.policy()))
        loads = {
            DOORWARD: rules.check_load(doorward),
            LOGGING: servers.enter_context(opa(bench.folder(), logging=True)),
            SILENT: servers.enter_context(opa(bench.folder(), logging=False)),
            FLOOR_SERVER: servers.enter_context(floor(bench.folder())),
        }
        yield from latencies(bench, loads)
        yield from rates(bench, loads, 64, LOGGING, times=2)
        peak = doorward.server.peak_megabytes()
        yield Figure("Doorward's peak memory, 64 connections", peak, "MB", Target("under", 60))
        yield from rates(bench, loads, 256, SILENT, times=2.5)
        yield Figure(
            "Doorward's peak memory, 256 connections", doorward.server.peak_megabytes(), "MB"
        )
    yield Figure("on disk for each event", site.bytes_on_disk() / site.events(), "bytes")


def latencies(bench: Bench, loads: dict[str, Load]) -> Iterator[Figure]:
    medians = bench.compare(loads.values(), lambda load: load.run(1, bench.seconds).median_ms)
    took = dict(zip(loads, medians, strict=True))
    for name, median in took.items():
        yield Figure(f"{name}, 1 connection, median", median, "ms")
    name = f"median against the {FLOOR_SERVER}"
    yield ratio(name, took[DOORWARD], took[FLOOR_SERVER], Target("at most", 1.5))


def rates(
    bench: Bench, loads: dict[str, Load], connections: int, peer: str, times: float
) -> Iterator[Figure]:
    medians = bench.compare(loads.values(), lambda load: load.run(connections, bench.seconds).rate)
    rate = dict(zip(loads, medians, strict=True))
    for name, median in rate.items():
        yield Figure(f"{name}, {connections} connections", median, "/s")
    name = f"rate against {peer}, {connections} connections"
    yield ratio(name, rate[DOORWARD], rate[peer], Target("at least", times))
