"""A 2 KB chat request through the model door, beside Portkey's gateway and nginx."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import models, process, rules, tools
from harness.bench import Bench
from harness.doorward import bearer
from harness.report import Figure, Target, ratio
from harness.wrk import Load, Request


def install_portkey() -> Path:
    prefix = tools.PEERS / "portkey"
    script = prefix / "node_modules/@portkey-ai/gateway/build/start-server.js"
    if not script.exists():
        options = ["--silent", "--no-audit", "--no-fund", "--ignore-scripts"]
        tools.call("npm", "install", "--prefix", prefix, *options, "@portkey-ai/gateway@1.15.2")
    return script


NODE = tools.debian("node", package="npm")
PORTKEY = tools.tool("portkey", install_portkey)
NEEDS = [tools.DOORWARD, tools.WRK, models.NGINX, NODE, PORTKEY]


def request(headers: dict[str, str]) -> Request:
    return Request(models.PATH, models.chat(), models.REPLY, headers)


@contextmanager
def portkey(folder: Path, provider: int) -> Iterator[Load]:
    port = process.free_port()
    headers = bearer("unchecked") | {
        "x-portkey-provider": "openai",
        "x-portkey-custom-host": f"http://{process.HOST}:{provider}/v1",
    }
    with process.serving([NODE.path, PORTKEY.path, f"--port={port}", "--headless"], port, folder):
        yield Load(port, [request(headers)])


def measure(bench: Bench) -> Iterator[Figure]:
    with ExitStack() as servers:
        provider = servers.enter_context(models.provider(bench.folder()))
        doorward = servers.enter_context(models.door(bench.folder(), provider))
        runs = doorward.open_runs(models.AGENT, rules.RUNS)
        loads = {
            "Doorward": doorward.load([request(bearer(run.token)) for run in runs]),
            "Portkey": servers.enter_context(portkey(bench.folder(), provider)),
            "nginx": Load(
                servers.enter_context(models.proxy(bench.folder(), provider)), [request({})]
            ),
        }
        for load in loads.values():
            load.warm_up()
        took = bench.compare(loads.values(), lambda load: load.run(1, bench.seconds).median_ms)
        rates = bench.compare(loads.values(), lambda load: load.run(64, bench.seconds).rate)
    for name, median, rate in zip(loads, took, rates, strict=True):
        yield Figure(f"{name}, 1 connection, median", median, "ms")
        yield Figure(f"{name}, 64 connections", rate, "/s")
    ours, portkeys, nginxs = rates
    yield ratio(
        "rate against Portkey", ours, portkeys, Target("at least", 5), Target("at least", 8)
    )
    yield ratio("rate against nginx", ours, nginxs, Target("at least", 0.4))
    stored = doorward.site.bytes_on_disk() / loads["Doorward"].answered
    yield Figure("on disk for each call and its result", stored, "bytes")
