"""Drives Doorward with MakerChecker's published client, unmodified."""

import os

from makerchecker import ApiError, GovernanceDeniedError, create_client, governed_tool

client = create_client(os.environ["DOORWARD_URL"], api_key=os.environ["DOORWARD_API_KEY"])
assert client.health()["status"] == "ok"
session = client.proxy.open_session("month end", external_ref="ledger-12")["session"]
assert (session["status"], session["external_ref"]) == ("open", "ledger-12")
ran = []


def govern(agent, skill, tool):
    def traced(arguments):
        ran.append(skill)
        return tool(arguments)

    return governed_tool(client, session["id"], agent, skill, traced)


def failure_of(call, kind):
    try:
        call()
    except kind as error:
        return error
    raise AssertionError(f"expected {kind.__name__}")


def denial(agent, skill):
    return failure_of(lambda: govern(agent, skill, dict)({}), GovernanceDeniedError)


count_lines = govern("recon-preparer", "txn-match@1", lambda given: {"lines": len(given["lines"])})
assert count_lines({"lines": ["a", "b"]}) == {"lines": 2}
failure_of(lambda: govern("recon-preparer", "txn-match@1", lambda _: 1 / 0)({}), ZeroDivisionError)

assert denial("recon-preparer", "approve-recon@1").code == "skill_not_granted"
assert denial("recon-preparer", "txn-match@2").code == "skill_not_granted"
assert denial("recon-approver", "approve-recon@1").code == "sod_violation"
assert denial("nobody", "txn-match@1").code == "agent_not_found"
held = denial("recon-preparer", "post-entry@1")
assert held.code == "high_risk_requires_gate"
assert ran == ["txn-match@1", "txn-match@1"]

assert client.proxy.close_session(session["id"])["session"]["status"] == "closed"
assert failure_of(lambda: count_lines({"lines": []}), ApiError).status == 409
assert failure_of(lambda: client.proxy.open_session(""), ApiError).status == 400

read_back = client.proxy.get_session(session["id"])
decisions = [action["decision"] for action in read_back["actions"]]
assert decisions == ["allowed"] * 2 + ["denied"] * 4
assert [event["event_type"] for event in read_back["auditEvents"]][:3] == [
    "proxy.session.opened",
    "proxy.check.allowed",
    "proxy.result.recorded",
]
verdict = client.verify_audit()
assert verdict["ok"] is True and verdict["count"] > len(read_back["auditEvents"])
print(held.reason)
