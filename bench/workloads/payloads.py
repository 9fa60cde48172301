"""Payloads of 1 KB and 10 MB through each interface."""

from collections.abc import Callable, Iterator
from typing import Any

from harness import models, process, sdks, sweep, tools
from harness.bench import Bench, Size
from harness.doorward import Run, bearer
from harness.report import Table
from harness.rules import AGENT
from harness.sweep import Meter, encode

LARGE = Size("payload-bytes", 10_000_000, quick=100_000, help="bytes in a large payload")
SIZES = [LARGE]
NEEDS = [*sweep.NEEDS, *sdks.NEEDS, tools.BUBBLEWRAP]

SMALL = 1000
MOST_HELD = 4_000_000
ECHO = str(tools.BENCH / "harness/echo_upstream.js")
ALLOWED, PAYMENT = '"verdict":"allow"', {"amount": 45000, "payee": "IRS"}
SECRETS = "Клиент пишет: 注文はどこですか? The account is ACME-20270102, and حساب project-osprey.\n"


def row(number: int) -> dict[str, Any]:
    return {"id": number, "sku": f"A-{number}", "price": number / 4, "size": [3, number % 7]}


SHAPES: dict[str, Callable[[int], object]] = {
    "text": lambda size: models.SENTENCE * (size // len(encode(models.SENTENCE))),
    "secrets": lambda size: SECRETS * (size // len(encode(SECRETS))),
    "records": lambda size: [row(i) for i in range(size // len(encode(row(size // 100))))],
}


def policy(port: int) -> dict[str, Any]:
    url = f"http://{process.HOST}:{port}"
    grants = {"tools": ["*"], "models": ["fast"], "exec": [["cat", "..."]], "spawn": ["child"]}
    return {
        "tools": {"wire": {"risk": "high"}},
        "roles": {"worker": grants},
        "agents": {
            AGENT: {"role": "worker", "workspace": "project"},
            "child": {"role": "worker", "command": ["cat"]},
        },
        "rules": [
            {"name": "no_wipe", "matches": "rm -rf", "action": "deny"},
            {
                "name": "pay",
                "tools": ["pay"],
                "action": "require_mandate",
                "contract": "ACH-TXN-v1",
            },
        ],
        "redact": ["project-osprey", {"regex": r"ACME-\d{8}"}],
        "models": {"fast": {"api": "openai", "url": f"{url}/v1"}},
        "servers": {"http": {"url": f"{url}/mcp"}, "stdio": {"command": [sdks.NODE.path, ECHO]}},
        "sandbox": {"output": "16MiB"},
    }


def checks(meter: Meter, run: Run, args: dict[str, object]) -> None:
    path, token = f"/v1/runs/{run.id}", bearer(run.token)
    call = meter.ask("check", f"{path}/check", token, ALLOWED, {"tool": "echo", "args": args})
    meter.send(
        "record", f"{path}/record", token, "data", {"callId": call["callId"], "output": args}
    )
    meter.send("inspect", f"{path}/inspect", token, "data", {"kind": "result", "content": args})

    commitment = {"contractType": "ACH-TXN-v1", "criteria": PAYMENT}
    mandate = meter.doorward.ask("POST", "/v1/mandates", run.token, commitment)["id"]
    pay = {"tool": "pay", "args": args | PAYMENT | {"mandateId": mandate}}
    meter.send("a call under a mandate", f"{path}/check", token, ALLOWED, pay)
    receipt = {"evidence": PAYMENT | {"reference": "TXN-20418"}}
    meter.send("its receipt", f"/v1/mandates/{mandate}/receipts", token, "FULFILLED", receipt)


def approvals(meter: Meter, run: Run, args: dict[str, object]) -> None:
    path, token = f"/v1/runs/{run.id}", bearer(run.token)
    wire = {"tool": "wire", "args": args}
    approval = meter.ask("a held call, of at most 4 MB", f"{path}/check", token, '"hold"', wire)[
        "approvalId"
    ]
    meter.page("the inbox", "/approvals", approval)
    meter.page("its approval", f"/approvals/{approval}", "wire")
    meter.command("approvals ID", [tools.DOORWARD.path, "approvals", approval], "wire")
    decision, administrator = f"/v1/approvals/{approval}/decision", bearer(meter.administrator)
    meter.send("approving it", decision, administrator, "approved", {"decision": "approve"})
    meter.send("the approved call", f"{path}/check", token, ALLOWED, wire)


def tool_call(server: str, args: dict[str, object]) -> dict[str, object]:
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": f"{server}__echo", "arguments": args, "_meta": meta}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def doors(meter: Meter, run: Run, args: dict[str, object]) -> None:
    token = bearer(run.token)
    for server in ["http", "stdio"]:
        mcp = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call"}
        mcp |= {"Mcp-Name": f"{server}__echo", "Accept": "application/json, text/event-stream"}
        meter.send(f"tool door, {server}", "/mcp", token | mcp, "Done.", tool_call(server, args))
    line = encode(tool_call("http", args)) + b"\n"
    meter.command("doorward mcp", [tools.DOORWARD.path, "mcp"], "Done.", line, run.token)

    text = args["data"] if isinstance(args["data"], str) else encode(args["data"]).decode()
    chat = {"model": "fast", "messages": [{"role": "user", "content": text}]}
    meter.send("model door", models.PATH, token, '"stop"', chat)
    meter.send("model door, streamed", models.PATH, token, "[DONE]", chat | {"stream": True})

    (meter.doorward.site.folder / "project/file").write_text(text)
    meter.send("exec", "/v1/exec", token, '"exit":0,', {"command": ["cat", "file"]})
    meter.send("spawn", "/v1/spawn", token, "succeeded", {"agent": "child", "input": args["data"]})


def clients(meter: Meter, run: Run, args: dict[str, object]) -> None:
    given = encode(args)
    scripts = {"Python": sdks.python("echo.py"), "TypeScript": sdks.typescript("echo.mjs")}
    for name, script in scripts.items():
        with meter.timing(f"{name} SDK") as step:
            step.milliseconds = float(meter.run(script, step, given, run.token))
    use = {"session_id": "one", "tool_use_id": "use", "tool_name": "echo", "tool_input": args}
    for name, more in {"PreToolUse": {}, "PostToolUse": {"tool_response": args}}.items():
        event = encode({"hook_event_name": name, **use, **more})
        hook = [tools.DOORWARD.path, "hook", "claude-code"]
        meter.command(f"hook, {name}", hook, "", event, run.token)
    check = [tools.DOORWARD.path, "check", "--json", "--agent", AGENT, "echo", "-"]
    meter.command("doorward check", check, '"allow"', given)


def readers(meter: Meter, run: Run) -> None:
    """The run holds the payload about twenty times by now."""
    meter.page("the run", f"/runs/{run.id}", "were verified")
    meter.page("one event", f"/runs/{run.id}/event?n=1", "echo")
    meter.send("a page of events", f"/v1/runs/{run.id}/events", bearer(run.token), "echo")
    meter.local("audit RUN", ["audit", run.id], "echo")
    meter.local("audit verify RUN", ["audit", "verify", run.id, "--json"], '"ok"')


def measure(bench: Bench) -> Iterator[Table]:
    port = process.free_port()
    with (
        process.serving([sdks.NODE.path, ECHO, str(port)], port, bench.folder()),
        sweep.site(bench) as site,
    ):
        (site.folder / "project").mkdir()
        with site.serving(policy(port)) as doorward, sweep.metering(doorward) as meter:
            for size in [SMALL, bench.sizes[LARGE]]:
                for shape, make in SHAPES.items():
                    meter.column = "1 KB" if size == SMALL else shape
                    [run], args = doorward.open_runs(AGENT, 1), {"data": make(size)}
                    for steps in [checks, doors, clients]:
                        steps(meter, run, args)
                    approvals(meter, run, {"data": make(min(size, MOST_HELD))})
                    readers(meter, run)
    yield meter.table()
