"""What a workload is given: its sizes, scratch folders, and rounds to compare contenders in."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

Contender = TypeVar("Contender")


class Failure(Exception):
    """Something did not run or gave a wrong answer, so its figures do not count."""


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


@dataclass(frozen=True)
class Size:
    """A number that the option `--NAME` sets."""

    name: str
    default: int
    quick: int
    help: str


@dataclass(frozen=True)
class Bench:
    scratch: Path
    kept: Path
    """Outlives the workload and, with `--keep`, the command."""
    seconds: int
    rounds: int
    sizes: Mapping[Size, int]
    postgres: bool
    """Whether a sweep runs on PostgreSQL."""

    def folder(self) -> Path:
        """A new folder, which is removed after the workload."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def compare(
        self, contenders: Iterable[Contender], measure: Callable[[Contender], float]
    ) -> list[float]:
        """Each contender's median. They take turns, so that noise falls on all of them alike."""
        turns = list(contenders)
        rounds = [[measure(contender) for contender in turns] for _ in range(self.rounds)]
        return [median(samples) for samples in zip(*rounds, strict=True)]
