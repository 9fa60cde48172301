"""The programs that workloads need, and how each is built or installed."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.bench import require

BENCH = Path(__file__).resolve().parent.parent
REPOSITORY = BENCH.parent
PEERS = Path(os.environ.get("CARGO_TARGET_DIR", BENCH / "target")).resolve() / "peers"


@dataclass(frozen=True)
class Tool:
    """Its path lives in a variable, which a user may set and which survives the restart."""

    variable: str
    provide: Callable[[], Path | str]

    def install(self) -> None:
        os.environ[self.variable] = os.path.abspath(os.environ.get(self.variable) or self.provide())
        require(os.path.exists(self.path), f"{self.variable}: there is no {self.path}")

    @property
    def path(self) -> str:
        require(self.variable in os.environ, f"the workload's NEEDS lack {self.variable}")
        return os.environ[self.variable]


def tool(name: str, provide: Callable[[], Path | str]) -> Tool:
    return Tool("DOORWARD_BENCH_" + name.upper().replace("-", "_"), provide)


def call(*command: Path | str) -> None:
    """Runs an installer, and keeps its output out of the report."""
    subprocess.run(command, stdout=sys.stderr, check=True)


def debian(program: str, package: str) -> Tool:
    def find() -> str | None:
        return shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")

    def provide() -> str:
        if not find():
            require(bool(shutil.which("apt-get")), f"install {package}, then try again")
            as_root = [] if os.getuid() == 0 else ["sudo"]
            apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
            call(*apt, "update")
            call(*apt, "install", "--no-install-recommends", package)
        return find() or program

    return tool(program, provide)


def conda(program: str, package: str) -> Tool:
    def provide() -> Path | str:
        prefix = PEERS / program
        found = shutil.which(program, path=f"{os.environ['PATH']}:{prefix}/bin")
        if not found:
            advice = f"put {program} or micromamba on PATH, then try again"
            require(bool(shutil.which("micromamba")), advice)
            call("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package)
        return found or prefix / "bin" / program

    return tool(program, provide)


def crate(name: str) -> Tool:
    """The bench target of `crates/NAME`. Built alone, it gets no features from the others."""
    return tool(name, lambda: cargo_build(BENCH, "--package", name, "--bench", name))


def cargo_build(workspace: Path, *target: str) -> str:
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", *target]
    lines = subprocess.check_output(command, cwd=workspace).splitlines()
    return str([path for line in lines if (path := json.loads(line).get("executable"))][-1])


DOORWARD = Tool("DOORWARD_BIN", lambda: cargo_build(REPOSITORY, "--locked", "--package=doorward"))
WRK = debian("wrk", package="wrk")
# The peak memory of our own child would include ours.
TIME = debian("time", package="time")
BUBBLEWRAP = debian("bwrap", package="bubblewrap")
