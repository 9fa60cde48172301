"""A call through the tool door, beside a direct connection and FastMCP's proxy."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from harness import process, rules, tools
from harness.bench import Bench
from harness.doorward import Doorward, Site, bearer
from harness.report import Figure, Target, ratio
from harness.wrk import Load, Request

REVISION = "2026-07-28"
LISTED = 1000
PROXY = """
import sys
from fastmcp.server import create_proxy

create_proxy(sys.argv[1]).run("http", port=int(sys.argv[2]), stateless_http=True)
"""


def install_fastmcp() -> Path:
    prefix = tools.PEERS / "fastmcp"
    if not (prefix / "bin/fastmcp").exists():
        tools.call(sys.executable, "-m", "venv", prefix)
        tools.call(prefix / "bin/pip", "install", "--quiet", "fastmcp==4.2.12")
    return prefix


NODE = tools.debian("node", package="npm")
FASTMCP = tools.tool("fastmcp", install_fastmcp)
NEEDS = [tools.DOORWARD, tools.WRK, NODE, FASTMCP]


def request(method: str, params: dict[str, Any], expect: str, more: Mapping[str, str]) -> Request:
    meta = {
        "io.modelcontextprotocol/protocolVersion": REVISION,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
    headers = {
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": REVISION,
        "Mcp-Method": method,
    }
    return Request("/mcp", json.dumps(body), expect, {**headers, **more})


def call(headers: dict[str, str]) -> Request:
    params = {"name": "tool_0", "arguments": {"order": "A-1042"}}
    return request("tools/call", params, "shipped on Tuesday", headers | {"Mcp-Name": "tool_0"})


@contextmanager
def upstream(folder: Path, count: int) -> Iterator[int]:
    port, script = process.free_port(), tools.BENCH / "harness/mcp_upstream.js"
    with process.serving([NODE.path, script, str(port), str(count)], port, folder):
        yield port


@contextmanager
def door(folder: Path, port: int) -> Iterator[Doorward]:
    """Doorward with a held credential, a rule on the arguments and patterns of the policy's own."""
    url, auth = f"http://{process.HOST}:{port}/mcp", {"bearer": {"env": "TOKEN"}}
    policy = {
        "servers": {"orders": {"url": url, "prefix": "", "auth": auth}},
        "roles": {"worker": {"tools": ["tool_*"]}},
        "agents": {"bench": {"role": "worker"}},
        "rules": [{"name": "closed", "when": "args.order.startsWith('X')", "action": "deny"}],
        "redact": ["project-osprey", {"regex": r"ACME-\d{8}"}],
    }
    with Site(folder).serving(policy, {"TOKEN": "held-by-doorward-7373"}) as doorward:
        yield doorward


@contextmanager
def fastmcp(folder: Path, upstream_port: int) -> Iterator[Load]:
    port, url = process.free_port(), f"http://{process.HOST}:{upstream_port}/mcp"
    with process.serving([f"{FASTMCP.path}/bin/python", "-c", PROXY, url, str(port)], port, folder):
        yield Load(port, [call({})])


def measure(bench: Bench) -> Iterator[Figure]:
    with ExitStack() as servers:
        port = servers.enter_context(upstream(bench.folder(), 1))
        doorward = servers.enter_context(door(bench.folder(), port))
        runs = doorward.open_runs("bench", rules.RUNS)
        loads = {
            "direct": Load(port, [call({})]),
            "Doorward": doorward.load([call(bearer(run.token)) for run in runs]),
        }
        for load in loads.values():
            load.warm_up()
        took = bench.compare(loads.values(), lambda load: load.run(1, bench.seconds).median_ms)
        rates = bench.compare(loads.values(), lambda load: load.run(64, bench.seconds).rate)
        # It goes on working off its queue after a load ends, so it cannot take turns with the others.
        loads["FastMCP"] = peer = servers.enter_context(fastmcp(bench.folder(), port))
        peer.run(1, 2)
        took.append(peer.run(1, bench.seconds).median_ms)
        rates.append(peer.run(64, max(bench.seconds, 10)).rate)
    for name, median, rate in zip(loads, took, rates, strict=True):
        yield Figure(f"{name}, 1 connection, median", median, "ms")
        yield Figure(f"{name}, 64 connections", rate, "/s")
    direct, ours, peers = rates
    yield ratio("rate against a direct connection", ours, direct, Target("at least", 0.4))
    yield ratio("rate against FastMCP's proxy", ours, peers)

    with upstream(bench.folder(), LISTED) as port, door(bench.folder(), port) as doorward:
        key = bearer(doorward.site.key("--agent", "bench"))
        lists = Load(doorward.server.port, [request("tools/list", {}, f"tool_{LISTED - 1}", key)])
        yield Figure(f"listing {LISTED:,} tools, median", lists.run(1, 2).median_ms, "ms")
