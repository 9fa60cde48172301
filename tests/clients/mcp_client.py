"""The official Python client, through the tool door."""

import asyncio
import os
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

URL, FOLDER = os.environ["DOORWARD_URL"], Path(os.environ["FOLDER"])


def http(key):
    return httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ[key]}"}, timeout=60)


async def answer(context, question):
    return types.ElicitResult(action="accept", content={"name": "the requester"})


async def approve(progress, total, message):
    approver = http("APPROVER_KEY")
    for pending in (await approver.get(f"{URL}/v1/approvals")).json()["approvals"]:
        decision = f"{URL}/v1/approvals/{pending['id']}/decision"
        await approver.post(decision, json={"decision": "approve"})


async def work(client, label):
    async def call(tool, progress=None, **arguments):
        result = await client.call_tool(tool, arguments, progress_callback=progress)
        return bool(result.is_error), " ".join(part.text for part in result.content)

    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert "files__move_file" not in tools
    assert tools["files__write_file"].input_schema["required"] == ["path", "content"]

    assert await call("all__echo", message="hello") == (False, "Echo: hello")
    read = await call("files__read_text_file", path=str(FOLDER / "note.txt"))
    assert read == (False, "The account is [REDACTED].")
    denied, why = await call("files__read_text_file", path=str(FOLDER / "a.key"))
    assert denied and "no_keys" in why
    denied, why = await call("all__get-env")
    assert denied and "not granted" in why

    await call("files__write_file", approve, path=str(FOLDER / label), content=label)
    assert (FOLDER / label).read_text() == label

    steps = []

    async def note(progress, total, message):
        steps.append(progress)

    await call("all__trigger-long-running-operation", note, duration=0.3, steps=3)
    assert steps[:2] == [1, 2]
    assert "the requester" in (await call("all__trigger-elicitation-request"))[1]

    [prompt] = (await client.list_prompts()).prompts
    assert (await client.get_prompt(prompt.name)).messages
    resource = (await client.list_resources()).resources[0]
    assert (await client.read_resource(resource.uri)).contents


async def main():
    relay = StdioServerParameters(command=os.environ["DOORWARD"], args=["mcp"], env=os.environ)
    for way in ["http", "stdio"]:
        for mode in ["legacy", "auto"]:
            direct = streamable_http_client(f"{URL}/mcp", http_client=http("DOORWARD_API_KEY"))
            server = direct if way == "http" else relay
            async with Client(server, mode=mode, elicitation_callback=answer) as client:
                await work(client, f"{way}-{mode}")
                print(way, client.protocol_version)


asyncio.run(main())
