"""A check under a limit and a separation rule, against a plain check."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from harness import rules, tools
from harness.bench import Bench, require
from harness.doorward import Doorward, Site
from harness.report import Figure, Target, ratio
from harness.wrk import SERIAL

NEEDS = [tools.DOORWARD, tools.WRK]

MOST = 10**15


def guarded_policy() -> dict[str, Any]:
    policy = rules.policy()
    policy["roles"]["reviewer"] = {"tools": ["*"]}
    policy["agents"]["reviewer"] = {"role": "reviewer"}
    policy["rules"].append(
        {"name": "total", "limit": {"sum": "args.amount", "max": MOST, "per": "ever"}}
    )
    policy["separate"] = [{"roles": ["worker", "reviewer"], "case": "args.case"}]
    return policy


def require_guards(doorward: Doorward) -> None:
    """The load is never refused by either claim, so show that both are in force."""

    def refusal(agent: str, amount: int) -> Any:
        [run] = doorward.open_runs(agent, 1)
        call = {"tool": "probe", "args": {"amount": amount, "case": "probe"}}
        return doorward.ask("POST", f"/v1/runs/{run.id}/check", run.token, call).get("code")

    codes = [refusal(rules.AGENT, MOST), refusal(rules.AGENT, 1), refusal("reviewer", 1)]
    require(codes == ["limit_quota", None, "sod_violation"], f"the claims answered {codes}")


def measure(bench: Bench) -> Iterator[Figure]:
    # Only an allowed call writes its claims, and a new case writes the most.
    calls = [
        replace(call, args=call.args | {"case": f"case-{SERIAL}"})
        for call in rules.calls()
        if call.verdict == "allow"
    ]
    with (
        Site(bench.folder()).serving(rules.policy()) as plain,
        Site(bench.folder()).serving(guarded_policy()) as guarded,
    ):
        loads = [rules.check_load(doorward, calls) for doorward in (plain, guarded)]
        without, under = bench.compare(loads, lambda load: load.run(64, bench.seconds).rate)
        require_guards(guarded)
    yield Figure("plain checks, 64 connections", without, "/s")
    yield Figure("checks under a limit and a separation rule", under, "/s")
    yield ratio("rate against plain checks", under, without, Target("at least", 0.8))
