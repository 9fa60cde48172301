"""Runs of 10 and 100,000 calls through each interface that acts in them or reads them."""

import json
from collections.abc import Iterator

from harness import rules, sweep, tools
from harness.bench import Bench, Size
from harness.doorward import Run, bearer
from harness.report import Table
from harness.rules import AGENT
from harness.sweep import Meter
from harness.wrk import SERIAL, Request

LARGE = Size("run-calls", 100_000, quick=2000, help="calls in a long run")
SIZES = [LARGE]
NEEDS = [*sweep.NEEDS, tools.WRK]

SMALL = 10
ALLOWED = '"verdict":"allow"'
POLICY = rules.policy(0) | {
    "tools": {"contacts": {"returns": {"vouches": {"payee": "result"}}}},
    "rules": [
        {"name": "in_order", "tools": ["pay"], "when": "!run.called('contacts')", "action": "deny"},
        {
            "name": "known_payee",
            "tools": ["pay"],
            "when": "run.untrusted && !trusted(args.to, 'payee')",
            "action": "deny",
        },
        {"name": "calls", "limit": {"max": 10**9, "per": "run"}},
        {"name": "per_order", "limit": {"max": 10**9, "per": "run", "by": "args.order"}},
    ],
}
# Each call has a total or a name of its own. None is reported on.
CALLS = {
    "one tool": {"tool": "pay", "args": {"to": "payee 1", "order": SERIAL}},
    "many tools": {"tool": f"tool_{SERIAL}", "args": {"order": 0}},
}


def vouch(meter: Meter, run: Run, payees: range) -> None:
    path, token = f"/v1/runs/{run.id}", bearer(run.token)
    call = meter.doorward.ask(
        "POST", f"{path}/check", run.token, {"tool": "contacts", "args": {"order": 0}}
    )
    result = {"callId": call["callId"], "output": [f"payee {i}" for i in payees]}
    meter.send("a result that vouches", f"{path}/record", token, "payee", result)


def tour(meter: Meter, call: object, count: int) -> None:
    doorward, binary = meter.doorward, tools.DOORWARD.path
    [run] = doorward.open_runs(AGENT, 1)
    path, token = f"/v1/runs/{run.id}", bearer(run.token)
    vouch(meter, run, range(min(count, 2000)))
    request = Request(f"{path}/check", json.dumps(call), ALLOWED, token)
    with meter.timing("a call, with up to 64 at a time") as step:
        calls = doorward.load([request]).run(min(count // SMALL, 64), 600, stop_after=count)
        step.milliseconds = calls.median_ms
    for turn in range(5):
        vouch(meter, run, range(-turn - 1, -turn))
        pay = {"tool": "pay", "args": {"to": "payee 1", "order": turn}}
        meter.send("the next check", f"{path}/check", token, ALLOWED, pay)
    meter.send("close", f"{path}/close", token, "closed", {})

    meter.send("the last page of events", f"{path}/events?from={count}", token, "run_closed")
    meter.page("the run", f"/runs/{run.id}", "were verified")
    meter.page("the runs", "/runs", run.id)
    meter.local("audit RUN", ["audit", run.id], "pay")
    meter.command("audit RUN, through a server", [binary, "audit", run.id], "pay")
    meter.local("investigate --json", ["investigate", "--run", run.id, "--json"], "run_closed")
    meter.local("audit verify RUN", ["audit", "verify", run.id, "--json"], '"ok"')
    meter.local("audit export RUN", ["audit", "export", run.id], "run_closed")
    meter.local("audit erase --run", ["audit", "erase", "--run", run.id], "")


def measure(bench: Bench) -> Iterator[Table]:
    with (
        sweep.site(bench) as site,
        site.serving(POLICY) as doorward,
        sweep.metering(doorward) as meter,
    ):
        for count in [SMALL, bench.sizes[LARGE]]:
            for kind, call in CALLS.items():
                meter.column = f"{SMALL} calls" if count == SMALL else kind
                tour(meter, call, count)
    yield meter.table()
