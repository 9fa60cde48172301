"""Times governed calls, and the same two requests through `http.client`."""

import asyncio
import json
import sys
import time
from http.client import HTTPConnection
from typing import Any

import doorward

mode, port, run_id, token, seconds = sys.argv[1:]
connection = HTTPConnection("127.0.0.1", int(port))
headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}


def refund(order: str, amount: int) -> dict[str, Any]:
    return {"order": order, "refunded": amount}


async def async_refund(order: str, amount: int) -> dict[str, Any]:
    return refund(order, amount)


def post(route: str, body: object) -> Any:
    connection.request("POST", f"/v1/runs/{run_id}/{route}", json.dumps(body).encode(), headers)
    return json.loads(connection.getresponse().read())


def by_hand(**args: Any) -> Any:
    call = post("check", {"tool": "tool_0", "args": args})["callId"]
    return post("record", {"callId": call, "output": refund(**args)})["output"]


async def main() -> None:
    govern = doorward.tool("tool_0")
    ways = [by_hand, govern(async_refund) if mode == "asyncio" else govern(refund)]
    samples: list[list[float]] = [[], []]
    end = time.monotonic() + float(seconds)
    with doorward.Client(f"http://127.0.0.1:{port}", token).run():
        while time.monotonic() < end:
            for way, took in zip(ways, samples, strict=True):
                start = time.perf_counter()
                output = way(order="A-1001", amount=40)
                output = await output if asyncio.iscoroutine(output) else output
                took.append((time.perf_counter() - start) * 1000)
                assert output == refund("A-1001", 40)
    print(json.dumps(samples))


asyncio.run(main())
