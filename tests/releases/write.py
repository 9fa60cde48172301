"""Usage: write.py BINARY FOLDER

Has a released binary write one small installation, and keeps it in FOLDER. It uses PostgreSQL
if DOORWARD_TEST_POSTGRES is set, and otherwise SQLite. README.md has the full commands.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

# The log stores the path of its key file, so the installation is made at a neutral one.
HOME = Path("/var/lib/doorward")
BINARY, FOLDER = (Path(argument).resolve() for argument in sys.argv[1:])
POLICY = Path(__file__).with_name("policy.yaml").read_text()
CLUSTER = os.environ.get("DOORWARD_TEST_POSTGRES")
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": str(HOME), "DOORWARD_DATA": str(HOME / "data")}
if CLUSTER:
    ENVIRONMENT["DOORWARD_DATABASE"] = f"{CLUSTER}/postgres"


def doorward(line: str) -> str:
    command = [str(BINARY), *line.split()]
    return subprocess.check_output(command, cwd=HOME, env=ENVIRONMENT, text=True)


class Provider(BaseHTTPRequestHandler):
    """Answers as OpenAI's chat completions do."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"role": "assistant", "content": "The parcel is on its way."}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 12, "completion_tokens": 7, "total_tokens": 19}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())


class Client:
    def __init__(self, url: str, key: str, run: str = "") -> None:
        self.url, self.key, self.run = url, key, run

    def post(self, path: str, body: Any, **headers: str) -> Any:
        headers |= {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers)
        try:
            return json.load(urllib.request.urlopen(request))
        except urllib.error.HTTPError as error:
            sys.exit(f"{path}: {error.read().decode()}")

    def open(self, agent: str | None, **brief: Any) -> "Client":
        opened = self.post("/v1/runs", {"agent": agent, **brief})
        return Client(self.url, opened["token"], opened["id"])

    def act(self, action: str, body: Any, **headers: str) -> Any:
        return self.post(f"/v1/runs/{self.run}/{action}", body, **headers)

    def check(self, verdict: str, tool: str, **args: Any) -> Any:
        decision = self.act("check", {"tool": tool, "args": args})
        assert decision["verdict"] == verdict, decision
        return decision

    def call(self, tool: str, output: Any = "done", **args: Any) -> None:
        call = self.check("allow", tool, **args)["callId"]
        self.act("record", {"callId": call, "output": output})

    def decide(self, approval: str, decision: str) -> None:
        body = {"decision": decision, "reason": "Checked against the invoice."}
        self.post(f"/v1/approvals/{approval}/decision", body)


@contextmanager
def serving() -> Iterator[str]:
    command = [str(BINARY), "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=HOME, env=ENVIRONMENT, stderr=subprocess.PIPE) as server:
        try:
            assert server.stderr
            lines = map(json.loads, server.stderr)
            yield next(line["url"] for line in lines if line["message"] == "listening")
        finally:
            server.terminate()


def make_keys() -> dict[str, str]:
    agents = "--agent helpdesk --agent clerk --agent checker --agent retired"
    owners = {
        "agent": f"requester@example.com {agents}",
        "admin": "admin@example.com --admin",
        "approver": "approver@example.com --group finance",
        "second_approver": "second-approver@example.com --group finance",
        "revoked": "former@example.com --admin",
    }
    keys = {name: doorward(f"key create --user {owner}").strip() for name, owner in owners.items()}
    doorward(f"key revoke {keys['revoked']}")
    return keys


def finished_run(agent: Client) -> Client:
    run = agent.open("helpdesk", label="Order A-1", externalRef="ticket-1")
    run.call("lookup_order", {"status": "shipped"}, order="A-1", note="for project-nightjar")
    run.call("issue_refund", customer="spent", amount=500)
    run.check("deny", "issue_refund", customer="spent", amount=1)
    question = {"role": "user", "content": "Where is order A-1?"}
    run.post("/v1/chat/completions", {"model": "fast", "messages": [question]})
    child = run.post("/v1/spawn", {"agent": "summariser", "input": "Order A-1 has shipped."})
    assert child["status"] == "succeeded", child
    run.act("close", {})
    return run


def ask_approvals(run: Client, approver: Client) -> dict[str, str]:
    ids = {
        name: run.check("hold", "wire_payment", to=name, amount=900)["approvalId"]
        for name in ["waiting", "approved", "used", "rejected"]
    }
    ids["half_approved"] = run.check("hold", "close_account", account="7")["approvalId"]
    for name in ["approved", "used", "half_approved"]:
        approver.decide(ids[name], "approve")
    approver.decide(ids["rejected"], "reject")
    run.call("wire_payment", to="used", amount=900)
    return ids


def make_mandates(run: Client) -> dict[str, str]:
    body = {"contractType": "ACH-TXN-v1", "criteria": {"amount": 450, "payee": "Acme"}}
    ids = {name: run.post("/v1/mandates", body)["id"] for name in ["active", "used"]}
    run.call("transfer_funds", amount=450, payee="Acme", mandateId=ids["used"])
    return ids


def play(url: str, keys: dict[str, str]) -> dict[str, Any]:
    """Makes the history, and gives the ids and credentials that the tests need."""
    agent = Client(url, keys["agent"])
    closed = finished_run(agent)
    # The second policy has no model, so the tests need no provider.
    (HOME / "doorward.yaml").write_text(POLICY.replace("    models: [fast]\n", ""))
    doorward("policy apply --yes")

    run = agent.open("helpdesk", prompt="Settle order A-2.", context={"region": "north"})
    run.call("lookup_order", order="A-2")
    run.call("issue_refund", customer="partly", amount=499.75)
    coupon = run.act("check", {"tool": "send_coupon", "args": {}}, **{"Idempotency-Key": "first"})
    approvals, mandates = ask_approvals(run, Client(url, keys["approver"])), make_mandates(run)
    agent.open("clerk").call("prepare_case", case="case-1")

    erased = agent.open("helpdesk", prompt="Find forget-me-please.")
    erased.call("lookup_order", "forget-me-please", order="forget-me-please")
    erased.act("close", {})
    doorward(f"audit erase --run {erased.run}")

    suspended, retired = agent.open("helpdesk"), agent.open("retired")
    doorward(f"suspend --run {suspended.run}")
    doorward("suspend --agent retired")
    runs = {
        "open": run,
        "closed": closed,
        "erased": erased,
        "suspended": suspended,
        "retired": retired,
    }
    return {
        "keys": keys,
        "runs": {name: {"id": run.run, "token": run.key} for name, run in runs.items()},
        "approvals": approvals,
        "mandates": mandates,
        "coupon": coupon,
    }


def keep(facts: dict[str, Any]) -> None:
    FOLDER.mkdir(parents=True)
    (FOLDER / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    (FOLDER / "events.jsonl").write_text(doorward("audit --events --json"))
    doorward("audit verify")
    doorward("audit export -o log.bundle")
    doorward(f"audit export {facts['runs']['closed']['id']} -o run.bundle")
    doorward("backup backup")
    for name in ["log.bundle", "run.bundle", "doorward.yaml"]:
        shutil.copy(HOME / name, FOLDER)
    transient = shutil.ignore_patterns("*.lock", "workspaces")
    for name in ["data", "backup"]:
        shutil.copytree(HOME / name, FOLDER / name, ignore=transient)
    if CLUSTER:
        command = ["pg_dump", "--no-owner", "--no-privileges", f"{CLUSTER}/postgres"]
        dump = subprocess.check_output(command, text=True)
        # Comments and session settings tie a dump to one version of PostgreSQL.
        dump = re.sub(r"(?m)^(--.*|SET .*|\\(un)?restrict .*|)\n", "", dump)
        (FOLDER / "database.sql").write_text(dump)


def main() -> None:
    HOME.mkdir()
    provider = HTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=provider.serve_forever, daemon=True).start()
    model = {"api": "openai", "url": f"http://127.0.0.1:{provider.server_port}/v1"}
    (HOME / "doorward.yaml").write_text(f"{POLICY}models: {json.dumps({'fast': model})}\n")
    keys = make_keys()
    with serving() as url:
        facts = play(url, keys)
    keep(facts)


main()
