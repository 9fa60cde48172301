"""The whole process of a coding agent's hook, against starting Python."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

from harness import process, tools
from harness.bench import Bench, require
from harness.doorward import Site
from harness.report import Figure, Target, ratio

NEEDS = [tools.DOORWARD]

STARTS = 100
POLICY = {
    "tools": {"Bash": {"shell": "command"}},
    "roles": {"coder": {"tools": ["Bash"], "exec": [["*", "..."]]}},
    "agents": {"coder": {"role": "coder"}},
    "rules": [{"name": "no_push", "exec": [["git", "push", "..."]], "action": "deny"}],
}
CALL = {
    "hook_event_name": "PreToolUse",
    "session_id": "conversation",
    "tool_use_id": "use",
    "tool_name": "Bash",
    "tool_input": {"command": "git status --short && cargo test 2>&1 | tail -n 20"},
}


def measure(bench: Bench) -> Iterator[Figure]:
    site = Site(bench.folder())
    with site.serving(POLICY) as doorward:
        env = process.environment(site.folder) | {
            "DOORWARD_URL": f"http://{process.HOST}:{doorward.server.port}",
            "DOORWARD_API_KEY": site.key("--agent", "coder"),
        }

        def milliseconds(command: list[str]) -> float:
            started = time.perf_counter()
            done = subprocess.run(
                command, input=json.dumps(CALL).encode(), env=env, capture_output=True, check=False
            )
            took = time.perf_counter() - started
            require(done.returncode == 0 and not done.stdout, f"{command[0]} objected: {done}")
            return 1000 * took

        # The interpreter itself, not a version manager's script, and without site packages.
        python = [os.path.realpath(sys.executable), "-S", "-c", "pass"]
        hook, started = bench.compare(
            [[tools.DOORWARD.path, "hook", "claude-code"], python],
            lambda command: median(milliseconds(command) for _ in range(STARTS)),
        )
        require(site.events() > STARTS * bench.rounds, "the hook's calls were not recorded")
    yield Figure("the hook, from start to exit", hook, "ms")
    yield Figure("python3 -S -c pass", started, "ms")
    yield ratio("the hook's time against Python's", hook, started, Target("at most", 1))
