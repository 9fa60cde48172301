"""The command: installs what the workloads need, then runs them with only loopback."""

import argparse
import importlib
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import workloads
from harness import postgres, report, tools
from harness.bench import Bench, Failure, Size

ISOLATED = "DOORWARD_BENCH_ISOLATED"
IP = tools.debian("ip", package="iproute2")
UNSHARE = tools.debian("unshare", package="util-linux")
SECONDS = Size("seconds", 1, quick=1, help="the length of a round")
ROUNDS = Size("rounds", 3, quick=1, help="rounds for each contender, of which the median counts")


def main() -> int:
    known = {
        found.name: importlib.import_module(f"workloads.{found.name}")
        for found in pkgutil.iter_modules(workloads.__path__)
    }
    options = parse(known)
    chosen = {name: known[name] for name in options.workload or known}
    # Leaving by an exception stops the servers and removes the scratch folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if ISOLATED not in os.environ:
            needs = [tool for workload in chosen.values() for tool in workload.NEEDS]
            for tool in needs + (postgres.NEEDS if options.postgres else []):
                tool.install()
            if options.install:
                return 0
            restart_with_only_loopback()
        return measure(chosen, options)
    except (Failure, subprocess.CalledProcessError) as failure:
        report.note(f"error: {failure}")
        return 2
    except KeyboardInterrupt:
        return 130


def parse(known: dict[str, ModuleType]) -> argparse.Namespace:
    summaries = (f"  {name:10} {module.__doc__}".splitlines()[0] for name, module in known.items())
    parser = argparse.ArgumentParser(
        description="Measures Doorward beside its peers.",
        epilog="workloads:\n" + "\n".join(summaries),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workload", nargs="*", help="by default, all of them")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--quick", action="store_true", help="use one round and small sizes")
    parser.add_argument("--postgres", action="store_true", help="run the sweeps on PostgreSQL")
    parser.add_argument("--install", action="store_true", help="install and build, then stop")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep filled ledgers here")
    sizes = [SECONDS, ROUNDS, *(size for it in known.values() for size in getattr(it, "SIZES", []))]
    for size in sizes:
        described = f"{size.help} [{size.default:,}]"
        parser.add_argument(
            f"--{size.name}", dest=size.name, type=positive, metavar="N", help=described
        )
    options = parser.parse_args()
    for name in options.workload:
        if name not in known:
            parser.error(f"there is no workload {name}; choose from {', '.join(known)}")
    options.sizes = {
        size: getattr(options, size.name) or (size.quick if options.quick else size.default)
        for size in sizes
    }
    return options


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def restart_with_only_loopback() -> None:
    IP.install()
    UNSHARE.install()
    unshare = [UNSHARE.path, "--net"]
    command = [sys.executable, *sys.argv]
    if os.getuid() != 0:
        # Only root can raise the interface, but PostgreSQL refuses to run as root.
        unshare.append("--map-root-user")
        command[:0] = [UNSHARE.path, f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
    raise_loopback = ["sh", "-c", '"$0" link set lo up && exec "$@"', IP.path]
    os.execve(unshare[0], unshare + raise_loopback + command, os.environ | {ISOLATED: "1"})


def measure(chosen: dict[str, ModuleType], options: argparse.Namespace) -> int:
    sizes = options.sizes
    results = report.Report(options.json, {size.name: value for size, value in sizes.items()})
    with tempfile.TemporaryDirectory(prefix="doorward-bench-") as scratch:
        kept = (options.keep or Path(scratch)).resolve()
        for name, workload in chosen.items():
            results.begin(name)
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                bench = Bench(
                    Path(folder), kept, sizes[SECONDS], sizes[ROUNDS], sizes, options.postgres
                )
                try:
                    for figure in workload.measure(bench):
                        results.add(figure)
                except Failure as failure:
                    results.fail(str(failure))
    return results.finish()
