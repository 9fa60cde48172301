import asyncio
import os

import pytest

from doorward import ApiError, GovernanceDeniedError, create_client, governed_tool


def test_a_session_governs_a_function_of_one_dict():
    client = create_client(
        base_url=os.environ["DOORWARD_URL"], api_key=os.environ["DOORWARD_API_KEY"]
    )
    session = client.proxy.open_session(label="month end")["session"]
    count = governed_tool(
        client, session["id"], "recon-preparer", "txn-match@1", lambda it: {"n": len(it["rows"])}
    )
    assert count({"rows": ["a", "b"]}) == {"n": 2}
    assert client.proxy.close_session(session["id"])["session"]["status"] == "closed"
    assert client.verify_audit()["ok"] is True
    shown = client.proxy.get_session(session["id"])
    assert [it["decision"] for it in shown["actions"]] == ["allowed"]
    assert shown["auditEvents"][2]["payload"]["output"] == {"n": 2}
    with pytest.raises(ApiError) as closed:
        count({"rows": []})
    assert closed.value.status == 409


def test_a_denial_is_raised_before_the_tool_runs(client):
    session = client.proxy.open_session("denied")["session"]["id"]
    with pytest.raises(GovernanceDeniedError) as denial:
        governed_tool(client, session, "recon-preparer", "refund", pytest.fail)({"amount": 1})
    assert denial.value.code == "skill_not_granted"
    assert denial.value.reason in str(denial.value)
    assert client.proxy.get_session(session)["actions"][0]["decision"] == "denied"


def test_checking_and_recording_by_hand(client):
    async def work():
        session = (await client.proxy.aopen_session("by hand"))["session"]["id"]
        decision = await client.proxy.acheck(session, "helpdesk", "echo", {"a": 1})
        assert decision.allowed
        return await client.proxy.arecord(session, decision.check_id, output="project-nightjar")

    assert asyncio.run(work()) == {"output": "[REDACTED]"}


def test_a_wrong_key_is_an_api_error():
    with pytest.raises(ApiError) as error:
        create_client(api_key="dwk_wrong").proxy.open_session("no")
    assert (error.value.status, error.value.code) == (401, "unauthenticated")
