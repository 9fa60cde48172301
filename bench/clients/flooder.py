"""Floods one resource of the server on a loopback port, from several runs of one key.

It prints a line once the flood is under way, and ends after the given seconds at the latest.
"""

import asyncio
import itertools
import json
import sys
from collections.abc import Callable
from contextlib import suppress

flood, port, seconds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
runs: list[tuple[str, str]] = list(json.loads(sys.argv[4]).items())
numbers = itertools.count()

Request = tuple[str, bytes]
"""A method with its path, in which `RUN` stands for the run's id, and a body."""


def check(tool: str, text: str = "") -> Request:
    return "POST /v1/runs/RUN/check", json.dumps({"tool": tool, "args": {"text": text}}).encode()


def chat(model: str, text: str = "", **more: object) -> Request:
    body = {"model": model, "messages": [{"role": "user", "content": text}], **more}
    return "POST /v1/chat/completions", json.dumps(body, separators=(",", ":")).encode()


def always(request: Request) -> Callable[[], Request]:
    return lambda: request


FLOODS: dict[str, Callable[[], tuple[int, Callable[[], Request] | None]]] = {
    "connections with no key": lambda: (16_100, None),
    "connections with a key": lambda: (16_100, None),
    "wrong keys": lambda: (256, always(("GET /v1/whoami", b""))),
    "checks": lambda: (256, always(check("ping"))),
    "waiting approvals": lambda: (64, lambda: check("wire", str(next(numbers)))),
    "refusals of 10 MB": lambda: (20, always(check("absent", "x" * 10_000_000))),
    "dense requests": lambda: (20, always(chat("silent", numbers=[0] * 1_750_000))),
    "conversations of 2 MB": lambda: (400, always(chat("silent", "word " * 400_000))),
    "answers of 100 MB": lambda: (18, always(chat("long"))),
    "dense answers": lambda: (18, always(chat("dense"))),
    "commands": lambda: (200, always(("POST /v1/exec", b'{"command": ["sleep", "20"]}'))),
    "long reads": lambda: (64, always(("GET /v1/runs/RUN/events", b""))),
}
"""How many connections, and what each sends over and over. With nothing, they are left open."""


class Connection:
    def __init__(self, number: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter):
        self.run, token = runs[number % len(runs)]
        self.key = "wrong" if flood == "wrong keys" else token
        self.reader, self.writer = reader, writer

    async def exchange(self, request: Request) -> None:
        line, body = request
        head = f"{line.replace('RUN', self.run)} HTTP/1.1\r\nHost: flooded\r\n"
        head += f"Authorization: Bearer {self.key}\r\nContent-Length: {len(body)}\r\n\r\n"
        self.writer.write(head.encode() + body[: 1 << 16])
        for start in range(1 << 16, len(body), 1 << 18):
            await self.writer.drain()
            self.writer.write(body[start : start + (1 << 18)])
        answer = await self.reader.readuntil(b"\r\n\r\n")
        left = int(answer.split(b"content-length: ")[1].split()[0])
        while left and (part := await self.reader.read(min(left, 1 << 20))):
            left -= len(part)

    async def repeat(self, request: Callable[[], Request]) -> None:
        with suppress(OSError, EOFError):
            while True:
                await self.exchange(request())


async def main() -> None:
    count, request = FLOODS[flood]()
    connections = []
    for number in range(count):
        connections.append(Connection(number, *await asyncio.open_connection("127.0.0.1", port)))
        if flood == "connections with a key":
            await connections[-1].exchange(("GET /v1/whoami", b""))
        if flood == "long reads":
            await connections[-1].exchange(check("ping", "x" * 1_000_000))
    floods = [asyncio.create_task(it.repeat(request)) for it in connections if request]
    await asyncio.sleep(0.2)
    print("flooding", flush=True)
    await asyncio.sleep(seconds)
    for task in floods:
        task.cancel()


asyncio.run(main())
