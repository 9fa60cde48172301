"""A small MCP server on standard input and output, which knows two orders."""

import json
import sys
from typing import Any

ORDERS = {"A-1": "a kettle, delivered on Monday", "A-2": "a lamp, lost in transit"}
LOOKUP = {
    "name": "lookup",
    "description": "Says what became of an order.",
    "inputSchema": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    match method:
        case "initialize":
            server = {"name": "orders", "version": "1"}
            offer = {"capabilities": {"tools": {}}, "serverInfo": server}
            return {"result": {"protocolVersion": "2025-11-25"} | offer}
        case "tools/list":
            return {"result": {"tools": [LOOKUP]}}
        case "tools/call":
            text = ORDERS.get(str(params["arguments"].get("id")), "no such order")
            return {"result": {"content": [{"type": "text", "text": text}]}}
        case "ping":
            return {"result": {}}
        case _:
            return {"error": {"code": -32601, "message": "no such method"}}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
