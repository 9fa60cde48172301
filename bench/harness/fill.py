"""Large ledgers, filled through the gate."""

from itertools import cycle
from pathlib import Path

from harness import rules
from harness.doorward import Site
from harness.report import note

PEOPLE = 10
OPEN_RUNS = 250
CALLS_IN_A_RUN = 200


def person(number: int) -> str:
    return f"team-{number}@example.com"


def filled(folder: Path, events: int) -> Site:
    """An installation with at least this many events. One that was kept is only topped up."""
    site = Site(folder / f"ledger-{events}")
    site.folder.mkdir(parents=True, exist_ok=True)
    if site.data.exists() and site.events() >= events:
        return site
    with site.serving(rules.policy()) as doorward:
        keys = cycle([site.key("--agent", rules.AGENT, user=person(i)) for i in range(PEOPLE)])
        while (missing := events - site.events()) > 0:
            note(f"  filling a ledger: {missing:,} events to go")
            count = min(OPEN_RUNS, missing // CALLS_IN_A_RUN + 1)
            runs = [doorward.open_runs(rules.AGENT, 1, next(keys))[0] for _ in range(count)]
            load = doorward.load(rules.checks(runs, rules.calls()))
            load.run(connections=256, seconds=60, stop_after=min(missing, count * CALLS_IN_A_RUN))
            for run in runs:
                doorward.ask("POST", f"/v1/runs/{run.id}/close", run.token)
    return site
