"""The common case: N rules "deny tool_i when amount > 100 + i", and 64 calls, half of them denied."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.doorward import Doorward, Run, bearer
from harness.wrk import Load, Request

AGENT = "assistant"
RULES = 100
CALLS = 64
RUNS = 16


@dataclass(frozen=True)
class Call:
    tool: str
    args: dict[str, Any]
    verdict: str

    @cached_property
    def body(self) -> str:
        return json.dumps({"tool": self.tool, "args": self.args})


def ceilings(rules: int = RULES) -> list[tuple[str, int]]:
    """Each tool, and the largest amount that it allows."""
    return [(f"tool_{i}", 100 + i) for i in range(rules)]


def policy(rules: int = RULES) -> dict[str, Any]:
    return {
        "roles": {"worker": {"tools": ["*"]}},
        "agents": {AGENT: {"role": "worker"}},
        "rules": [
            {"name": tool, "tools": [tool], "when": f"args.amount > {most}", "action": "deny"}
            for tool, most in ceilings(rules)
        ],
    }


def calls(rules: int = RULES) -> list[Call]:
    tools = ceilings(rules)
    spread = (tools[i * rules // CALLS] for i in range(CALLS))
    return [
        Call(tool, {"amount": most + i % 2}, "deny" if i % 2 else "allow")
        for i, (tool, most) in enumerate(spread)
    ]


def checks(runs: Sequence[Run], calls: Sequence[Call]) -> list[Request]:
    """Every call in every run, with neighbours differing in both."""
    return [
        Request(
            f"/v1/runs/{run.id}/check", call.body, f'"verdict":"{call.verdict}"', bearer(run.token)
        )
        for turn in range(len(calls))
        for i, run in enumerate(runs)
        for call in [calls[(turn + i) % len(calls)]]
    ]


def check_load(doorward: Doorward, sent: Sequence[Call] | None = None) -> Load:
    """A warmed-up load of checks in several new runs. By default it is the plain check."""
    load = doorward.load(checks(doorward.open_runs(AGENT, RUNS), sent or calls()))
    load.warm_up()
    return load
