"""Policies of 10 and 10,000 rules, of five kinds, through each interface that reads them."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import rules, sweep, tools
from harness.bench import Bench, Size
from harness.doorward import Site, bearer
from harness.report import Table
from harness.rules import AGENT
from harness.sweep import Meter

LARGE = Size("policy-rules", 10_000, quick=100, help="rules in a large policy")
SIZES = [LARGE]
NEEDS = [*sweep.NEEDS, tools.WRK]

SMALL = 10
RECORDED = 1000
CALL: dict[str, Any] = {
    "tool": "tool_1_read",
    "args": {"amount": 40, "to": "a", "note": "Paid. " * 150},
}

KINDS: dict[str, Callable[[int], dict[str, Any]]] = {
    "per tool": lambda i: {"tools": [f"tool_{i}_read"], "when": f"args.amount > {100 + i}"},
    "globs": lambda i: {"tools": [f"tool_{i}_*"], "when": f"args.amount > {100 + i}"},
    "one tool": lambda i: {"tools": [CALL["tool"]], "when": f"args.to == 'payee {i}'"},
    "patterns": lambda i: {"matches": f"project {i}!" if i % 10 else {"regex": f"ID{i}-[0-9]+"}},
    "AGT": lambda i: {"condition": {"field": "to", "operator": "eq", "value": f"payee {i}"}},
}


def write(folder: Path, kind: str, count: int) -> dict[str, Any]:
    """Writes the policy as block YAML, with its rules in a file of their own and a test for each tenth."""
    listed = ({"name": f"rule_{i}", **KINDS[kind](i), "action": "deny"} for i in range(count))
    items = ("\n    ".join(f"{k}: {json.dumps(v)}" for k, v in it.items()) for it in listed)
    head = "name: many\ndefaults: {action: allow}\n" if kind == "AGT" else ""
    (folder / "rules.yaml").write_text(head + "rules:\n" + "".join(f"  - {it}\n" for it in items))
    tests = [{"agent": AGENT, **CALL, "expect": "allow"}] * min(count // 10, 100)
    policy = rules.policy(0) | {"include": ["rules.yaml"], "tests": tests}
    (folder / "doorward.yaml").write_text(json.dumps(policy))
    return policy


def tour(meter: Meter, spare: Site, kind: str, count: int) -> None:
    doorward, binary = meter.doorward, tools.DOORWARD.path
    policy = write(spare.folder, kind, count)
    with meter.timing("serve, from start to stop") as step, spare.serving(policy) as started:
        step.megabytes = started.server.peak_megabytes()

    write(doorward.site.folder, kind, count)
    check = [binary, "check", "--json", "--agent", AGENT, CALL["tool"], json.dumps(CALL["args"])]
    meter.command("doorward check", check, '"allow"')
    meter.command("policy lint", [binary, "policy", "lint"], "")
    meter.command("policy test", [binary, "policy", "test"], "passed")
    meter.local("policy replay", ["policy", "replay", "--json"], '"changed"')
    meter.command("policy apply, through a server", [binary, "policy", "apply", "--json"], "hash")
    meter.local("policy suggest", ["policy", "suggest"], "roles")
    meter.page("the policy", "/policy", f"rule_{count - 1}")

    [run] = doorward.open_runs(AGENT, 1)
    for _ in range(5):
        meter.send("check", f"/v1/runs/{run.id}/check", bearer(run.token), '"allow"', CALL)
    meter.local("key list", ["key", "list"], "administrator")
    meter.local("audit RUN", ["audit", run.id], CALL["tool"])


def measure(bench: Bench) -> Iterator[Table]:
    with (
        sweep.site(bench) as spare,
        sweep.site(bench) as site,
        site.serving(rules.policy(0)) as doorward,
        sweep.metering(doorward) as meter,
    ):
        calls = [rules.Call(CALL["tool"], CALL["args"], "allow")]
        doorward.load(rules.checks(doorward.open_runs(AGENT, 1), calls)).run(16, 60, RECORDED)
        for count in [SMALL, bench.sizes[LARGE]]:
            for kind in KINDS:
                meter.column = f"{SMALL} rules" if count == SMALL else kind
                tour(meter, spare, kind, count)
    yield meter.table()
