"""Doorward's doors, for any framework. It needs only the standard library.

The model door needs no code: an OpenAI or Anthropic client finds it in the environment. The tool
door lists exactly what this agent is granted, with `exec` and `spawn` among the tools.
"""

import itertools
import json
import os
from dataclasses import dataclass
from typing import Any
from urllib.request import Request, urlopen

PROTOCOL = "2025-11-25"


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""


class DoorError(Exception):
    """The tool door could not take a request. A refusal is no error: the model is told of it."""


class Doors:
    """A session with the tool door."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._headers = {
            "Authorization": f"Bearer {os.environ['DOORWARD_API_KEY']}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": PROTOCOL,
        }
        client = {"name": "doorward-reference-agent", "version": "1"}
        self._ask("initialize", protocolVersion=PROTOCOL, capabilities={}, clientInfo=client)
        self._send({"method": "notifications/initialized"})

    def tools(self) -> list[Tool]:
        listed = self._ask("tools/list")["tools"]
        return [Tool(it["name"], it.get("description", ""), it["inputSchema"]) for it in listed]

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        """What to tell the model: the result, or why there is none."""
        try:
            result = self._ask("tools/call", name=name, arguments=arguments)
        except DoorError as error:
            return f"The call failed: {error}"
        return "\n".join(part["text"] for part in result["content"] if part["type"] == "text")

    def _ask(self, method: str, **params: object) -> Any:
        number = next(self._ids)
        messages = self._send({"id": number, "method": method, "params": params})
        answer = next(message for message in messages if message.get("id") == number)
        if "error" in answer:
            raise DoorError(answer["error"]["message"])
        return answer["result"]

    def _send(self, message: dict[str, Any]) -> list[Any]:
        body = json.dumps({"jsonrpc": "2.0"} | message).encode()
        with urlopen(Request(os.environ["DOORWARD_MCP_URL"], body, self._headers)) as response:
            if session := response.headers["Mcp-Session-Id"]:
                self._headers["Mcp-Session-Id"] = session
            if response.headers.get_content_type() == "text/event-stream":
                texts = [line[5:] for line in response if line.startswith(b"data:")]
            else:
                texts = [response.read()]
        return [json.loads(text) for text in texts if text.strip()]
