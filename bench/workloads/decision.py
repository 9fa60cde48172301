"""A decision in process, beside Cedar's."""

import json
from collections.abc import Iterator

from harness import process, rules, tools
from harness.bench import Bench
from harness.report import Figure, Target, ratio

DECISION = tools.crate("decision")
NEEDS = [DECISION]

LEAD_OVER_CEDAR = {
    10: [],
    100: [Target("at least", 20), Target("at least", 30)],
    1000: [Target("at least", 100)],
}


def cedar_policy(count: int) -> str:
    """With the tool in the scope, Cedar leaves a rule for another tool at its first comparison."""
    return "permit (principal, action, resource);\n" + "\n".join(
        f'forbid (principal, action == Action::"{tool}", resource)'
        f" when {{ context.amount > {most} }};"
        for tool, most in rules.ceilings(count)
    )


def measure(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder()

    def microseconds(contender: tuple[str, int]) -> float:
        engine, count = contender
        job = {
            "engine": engine,
            "policy": cedar_policy(count) if engine == "Cedar" else json.dumps(rules.policy(count)),
            "agent": rules.AGENT,
            "calls": [vars(call) for call in rules.calls(count)],
            "seconds": bench.seconds,
        }
        (folder / "job.json").write_text(json.dumps(job))
        return float(process.output([DECISION.path, "job.json"], folder))

    contenders = [(engine, count) for count in LEAD_OVER_CEDAR for engine in ("Doorward", "Cedar")]
    contenders.append(("Doorward", 10_000))
    took = dict(zip(contenders, bench.compare(contenders, microseconds), strict=True))
    for (engine, count), time in took.items():
        yield Figure(f"{engine}, {count:,} rules", time, "µs")
    for count, targets in LEAD_OVER_CEDAR.items():
        name = f"speed against Cedar, {count:,} rules"
        yield ratio(name, took["Cedar", count], took["Doorward", count], *targets)
    most, fewest = took["Doorward", 10_000], took["Doorward", 10]
    yield ratio("time at 10,000 rules against 10", most, fewest, Target("at most", 2))
