"""Figures, their targets, and how they are printed."""

import json
import operator
import os
import platform
import sys
from dataclasses import asdict, dataclass
from typing import Any, Literal

RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    relation: Literal["at least", "at most", "under"]
    bound: float


class Figure:
    def __init__(self, name: str, value: float, unit: str, *targets: Target) -> None:
        self.name, self.value, self.unit = name, value, unit
        self.met = {it: bool(RELATIONS[it.relation](value, it.bound)) for it in targets}

    def as_line(self) -> str:
        targets = "; ".join(
            f"{target.relation} {target.bound:.3g}: {'met' if met else 'MISSED'}"
            for target, met in self.met.items()
        )
        return f"  {self.name:58} {rounded(self.value):>10} {self.unit:6} {targets}".rstrip()

    def as_json(self) -> dict[str, Any]:
        targets = [asdict(target) | {"met": met} for target, met in self.met.items()]
        return {"name": self.name, "value": self.value, "unit": self.unit, "targets": targets}


@dataclass(frozen=True)
class Table:
    """Figures with no targets, by row and then by column."""

    name: str
    rows: dict[str, dict[str, float]]

    def as_line(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        lines = {self.name: columns} | {
            name: [rounded(row[column]) if column in row else "" for column in columns]
            for name, row in self.rows.items()
        }
        return "\n".join(
            f"  {name:36}" + "".join(f"{cell:>12}" for cell in cells)
            for name, cells in lines.items()
        )

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def ratio(name: str, value: float, to: float, *targets: Target) -> Figure:
    return Figure(name, value / to, "times", *targets)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Report:
    """Prints lines as they come, or JSON at the end."""

    def __init__(self, as_json: bool, sizes: dict[str, int]) -> None:
        self.as_json, self.sizes = as_json, sizes
        self.machine = f"{platform.platform()}, {len(os.sched_getaffinity(0))} cores"
        self.workloads: list[dict[str, Any]] = []
        self.status = 0
        self.say(self.machine)

    def begin(self, workload: str) -> None:
        self.workloads.append({"name": workload, "figures": []})
        self.say(f"\n{workload}")

    def add(self, figure: Figure | Table) -> None:
        self.workloads[-1]["figures"].append(figure.as_json())
        if isinstance(figure, Figure) and not all(figure.met.values()):
            self.status = max(self.status, 1)
        self.say(figure.as_line())

    def fail(self, reason: str) -> None:
        self.workloads[-1].update(figures=[], failure=reason)
        self.status = 2
        self.say(f"  FAILED, so none of this workload's figures count: {reason}")

    def finish(self) -> int:
        """Gives the exit status."""
        if self.as_json:
            report = {"machine": self.machine, "sizes": self.sizes, "workloads": self.workloads}
            print(json.dumps(report, indent=2))
        return self.status

    def say(self, line: str) -> None:
        if not self.as_json:
            print(line, flush=True)
