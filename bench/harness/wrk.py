"""Load over HTTP, with every answer checked."""

import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

from harness.bench import require
from harness.process import HOST, output
from harness.tools import WRK

SERIAL = "<serial--number>"
"""Once in a request, this stands for 16 digits that differ each time that it is sent."""

CARRIED = "<the-id-that-the-step-before-gave-->"
"""Once in a request, this stands for the first `id` in an answer to the request before it.

The requests are then chains of equal length, each with the same `expect`s in the same order.
"""


@dataclass(frozen=True)
class Request:
    path: str
    body: str
    expect: str
    """Text that the answer's body holds, and that answers with another `expect` do not."""
    headers: Mapping[str, str] = field(default_factory=dict)
    method: str = "POST"

    def encode(self, port: int) -> bytes:
        body = self.body.encode()
        headers = {
            "Host": f"{HOST}:{port}",
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **self.headers,
        }
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"{self.method} {self.path} HTTP/1.1\r\n{lines}\r\n".encode() + body


@dataclass(frozen=True)
class Result:
    answered: int
    rate: float
    median_ms: float


@dataclass
class Load:
    """Requests for a server on loopback, which are sent in turn, over and over."""

    port: int
    requests: Sequence[Request]
    answered: int = 0
    """In all runs so far."""

    def warm_up(self) -> None:
        self.run(connections=16, seconds=1, stop_after=2000)

    def run(self, connections: int, seconds: int, stop_after: int = 0) -> Result:
        """With `stop_after`, it ends at about that many answers, and the rate reads too low."""
        markers = list(dict.fromkeys(request.expect for request in self.requests))
        script = Path(__file__).with_suffix(".lua")
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "requests")
            encoded = (request.encode(self.port) for request in self.requests)
            file.write_bytes(b"".join(b"%d\n%b" % (len(text), text) for text in encoded))
            command = [WRK.path, "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
            command += [f"--script={script}", f"http://{HOST}:{self.port}", "--", str(file)]
            command += [SERIAL, CARRIED, str(time.time_ns() // 1000), str(stop_after), *markers]
            printed = output(command, file.parent, timeout=seconds + 60)
        numbers, _, stray = printed.partition("\nresult")[2].partition("\n")
        require(bool(numbers), f"wrk gave no result: {printed}")
        answered, microseconds, median, broken, *counts = (int(it) for it in numbers.split())
        require(answered > 0 and broken == 0, f"{answered} answers, {broken} connection errors")
        require(sum(counts) == answered, f"an unexpected answer: {stray.strip()}")
        expected = Counter(request.expect for request in islice(cycle(self.requests), answered))
        for marker, count in zip(markers, counts, strict=True):
            # Each connection leaves a request unanswered, and wrk discards the very first.
            is_close = abs(count - expected[marker]) <= connections + 1
            require(is_close, f"{count} answers held {marker}, not {expected[marker]}")
        self.answered += answered
        return Result(answered, answered / microseconds * 1e6, median / 1000)
