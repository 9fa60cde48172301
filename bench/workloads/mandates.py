"""A mandate's whole life cycle (create, use, receipt), against a plain check."""

import json
from collections.abc import Iterator

from harness import rules, tools
from harness.bench import Bench
from harness.doorward import Run, Site, bearer
from harness.report import Figure, Target, ratio
from harness.wrk import CARRIED, Request

NEEDS = [tools.DOORWARD, tools.WRK]

RULE = {"name": "pay", "tools": ["pay"], "action": "require_mandate", "contract": "ACH-TXN-v1"}
PAYMENT = {"amount": 45000, "payee": "IRS"}
STEPS = [
    ("/v1/mandates", {"contractType": "ACH-TXN-v1", "criteria": PAYMENT}, '"status":"ACTIVE"'),
    (
        "/v1/runs/{run}/check",
        {"tool": "pay", "args": PAYMENT | {"mandateId": CARRIED}},
        '"verdict":"allow"',
    ),
    (
        f"/v1/mandates/{CARRIED}/receipts",
        {"evidence": PAYMENT | {"reference": "TXN-20418"}},
        '"status":"FULFILLED"',
    ),
]


def life_cycle(run: Run) -> list[Request]:
    return [
        Request(path.format(run=run.id), json.dumps(body), expect, bearer(run.token))
        for path, body, expect in STEPS
    ]


def measure(bench: Bench) -> Iterator[Figure]:
    # Each round leaves a mandate open for each connection.
    policy = rules.policy()
    policy["mandates"] = {"max_open": 100_000}
    policy["rules"].append(RULE)
    with (
        Site(bench.folder()).serving(rules.policy()) as plain,
        Site(bench.folder()).serving(policy) as gated,
    ):
        runs = gated.open_runs(rules.AGENT, rules.RUNS)
        cycles = gated.load([request for run in runs for request in life_cycle(run)])
        cycles.warm_up()
        loads = [rules.check_load(plain), cycles]
        checks, steps = bench.compare(loads, lambda load: load.run(64, bench.seconds).rate)
    yield Figure("plain checks, 64 connections", checks, "/s")
    yield Figure("mandates created, used and fulfilled", steps / len(STEPS), "/s")
    yield ratio("rate against plain checks", steps / len(STEPS), checks, Target("at least", 0.2))
