"""The model door's memory with many open streams, and its time on requests of up to 10 MB."""

import asyncio
import json
import resource
import socket
from collections.abc import Iterator

from harness import models, process, tools
from harness.bench import Bench, Size, require
from harness.doorward import bearer
from harness.report import Figure, Target, ratio
from harness.wrk import Request

STREAMS = Size("streams", 1000, quick=100, help="streams open at once")
SIZES = [STREAMS]
NEEDS = [tools.DOORWARD, tools.WRK, models.NGINX]

EVENTS = 50
REQUEST_BYTES = [100_000, 1_000_000, 10_000_000]
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"


def event(text: str) -> bytes:
    chunk = {"id": "chatcmpl-1", "choices": [{"index": 0, "delta": {"content": text}}]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


async def hold_streams(listener: socket.socket, door: int, request: bytes, count: int) -> None:
    """Opens `count` streams, of which none ends until all are half way through a secret."""
    all_open = asyncio.Barrier(2 * count)

    async def provide(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b'"include_usage":true}}')
        writer.write(HEAD + event(models.SENTENCE) * EVENTS + event("Half way: project-os"))
        await all_open.wait()
        writer.write(event("prey") + b"data: [DONE]\n\n")
        writer.close()

    async def listen() -> None:
        reader, writer = await asyncio.open_connection(process.HOST, door)
        writer.write(request)
        await reader.readuntil(b"Half way")
        await all_open.wait()
        require(b"[REDACTED]" in await reader.readuntil(b"[DONE]"), "a secret was not masked")
        writer.close()

    async with await asyncio.start_server(provide, sock=listener, backlog=count):
        await asyncio.wait_for(asyncio.gather(*(listen() for _ in range(count))), timeout=60)


def streams(bench: Bench) -> Iterator[Figure]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    count, listener = bench.sizes[STREAMS], socket.create_server((process.HOST, 0))
    with models.door(bench.folder(), listener.getsockname()[1]) as doorward:
        [run], port = doorward.open_runs(models.AGENT, 1), doorward.server.port
        request = Request(models.PATH, models.chat(stream=True), "", bearer(run.token))
        asyncio.run(hold_streams(listener, port, request.encode(port), count))
        peak = doorward.server.peak_megabytes()
    yield Figure(f"peak memory, {count:,} open streams", peak, "MB", Target("under", 200))


def large_requests(bench: Bench) -> Iterator[Figure]:
    with models.provider(bench.folder()) as port, models.door(bench.folder(), port) as doorward:
        [run] = doorward.open_runs(models.AGENT, 1)
        loads = [
            doorward.load(
                [Request(models.PATH, models.chat(size), models.REPLY, bearer(run.token))]
            )
            for size in REQUEST_BYTES
        ]
        took = bench.compare(loads, lambda load: load.run(1, 1).median_ms)
        peak = doorward.server.peak_megabytes()
    for size, median in zip(REQUEST_BYTES, took, strict=True):
        yield Figure(f"a request of {size / 1e6:g} MB, median", median, "ms")
    yield ratio(
        "time for a byte at 10 MB against 1 MB", took[2] / 10, took[1], Target("at most", 1.5)
    )
    yield Figure("peak memory, one such request at a time", peak, "MB")


def measure(bench: Bench) -> Iterator[Figure]:
    yield from streams(bench)
    yield from large_requests(bench)
