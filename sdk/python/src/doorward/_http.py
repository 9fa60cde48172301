"""HTTP/1.1 on kept connections, blocking or on asyncio.

The standard library has no asynchronous client. So the SDK's logic is written once, as coroutines
over a `Transport`: those over `Blocking` never suspend, and `finish` runs them without a loop.
"""

import asyncio
import os
import socket
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Hashable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeVar, cast
from urllib.parse import urlsplit

T = TypeVar("T")

# Well below the 75 seconds after which the server drops an idle connection.
MAX_IDLE_SECONDS = 30
MAX_LINE_BYTES = 1 << 16
# What a broken connection or a garbled answer raises.
FAILURES = (OSError, EOFError, ValueError, asyncio.TimeoutError)


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    raise RuntimeError("a blocking call was suspended")


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class Address:
    def __init__(self, url: str, tls: ssl.SSLContext | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise ValueError("Doorward's address must have the form http(s)://HOST[:PORT]")
        secure = parts.scheme == "https"
        self.host, self.port = parts.hostname, parts.port or (443 if secure else 80)
        self.authority, self.prefix = parts.netloc, parts.path.rstrip("/")
        self.tls = (tls or ssl.create_default_context()) if secure else None


class Connection(Protocol):
    def send(self, request: bytes, timeout: float) -> None: ...
    async def line(self) -> bytes: ...
    async def read(self, size: int) -> bytes:
        """`size` bytes, fewer if the connection ends first, or all that come if it is -1."""

    def rest(self) -> None: ...
    def close(self) -> None: ...


class Transport(ABC):
    def __init__(self, address: Address) -> None:
        self.address = address
        self.idle: dict[Hashable, list[tuple[Connection, float]]] = {}

    @abstractmethod
    def owner(self) -> Hashable:
        """What a connection must not be shared beyond."""

    @abstractmethod
    async def connect(self, timeout: float) -> Connection: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    async def exchange(
        self, method: str, path: str, headers: str, body: bytes, timeout: float
    ) -> Response:
        head = (
            f"{method} {self.address.prefix}{path} HTTP/1.1\r\nHost: {self.address.authority}\r\n"
            f"{headers}Content-Length: {len(body)}\r\n\r\n"
        )
        idle = self.idle.setdefault(self.owner(), [])
        connection = take(idle) or await self.connect(timeout)
        try:
            connection.send(head.encode() + body, timeout)
            response, reusable = await read_response(connection)
        except BaseException:
            connection.close()
            # If the server restarted, the others are dead too.
            close_all(idle)
            raise
        if reusable:
            connection.rest()
            idle.append((connection, time.monotonic()))
        else:
            connection.close()
        return response

    def close(self) -> None:
        for idle in list(self.idle.values()):
            close_all(idle)


def take(idle: list[tuple[Connection, float]]) -> Connection | None:
    while True:
        try:
            connection, since = idle.pop()
        except IndexError:
            return None
        if time.monotonic() - since < MAX_IDLE_SECONDS:
            return connection
        connection.close()


def close_all(idle: list[tuple[Connection, float]]) -> None:
    while connection := take(idle):
        connection.close()


async def read_response(connection: Connection) -> tuple[Response, bool]:
    """An answer, and whether the connection can carry another."""
    version, status, *_ = (await read_line(connection)).split(" ", 2)
    headers = await read_headers(connection)
    reusable = version == "HTTP/1.1" and headers.get("connection", "").lower() != "close"
    if "transfer-encoding" in headers:
        chunks = []
        while size := int((await read_line(connection)).partition(";")[0], 16):
            chunks.append(await read_exactly(connection, size))
            await read_line(connection)
        await read_headers(connection)
        body = b"".join(chunks)
    elif "content-length" in headers:
        body = await read_exactly(connection, int(headers["content-length"]))
    else:
        body, reusable = await connection.read(-1), False
    return Response(int(status), headers, body), reusable


async def read_headers(connection: Connection) -> dict[str, str]:
    headers = {}
    while line := await read_line(connection):
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    return headers


async def read_line(connection: Connection) -> str:
    line = await connection.line()
    if not line.endswith(b"\n"):
        raise EOFError("the connection ended")
    return line.decode("latin-1").rstrip()


async def read_exactly(connection: Connection, size: int) -> bytes:
    data = await connection.read(size)
    if len(data) != size:
        raise EOFError("the answer was cut short")
    return data


class Blocking(Transport):
    def owner(self) -> Hashable:
        return os.getpid()

    async def connect(self, timeout: float) -> Connection:
        address = self.address
        stream = socket.create_connection((address.host, address.port), timeout)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if address.tls:
            stream = address.tls.wrap_socket(stream, server_hostname=address.host)
        return BlockingConnection(stream)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251


class BlockingConnection:
    def __init__(self, stream: socket.socket) -> None:
        self.stream, self.reader = stream, stream.makefile("rb")

    def send(self, request: bytes, timeout: float) -> None:
        if self.stream.gettimeout() != timeout:
            self.stream.settimeout(timeout)
        self.stream.sendall(request)

    async def line(self) -> bytes:
        return self.reader.readline(MAX_LINE_BYTES)

    async def read(self, size: int) -> bytes:
        return self.reader.read(size)

    def rest(self) -> None:
        pass

    def close(self) -> None:
        self.reader.close()
        self.stream.close()


class Asyncio(Transport):
    def owner(self) -> Hashable:
        return asyncio.get_running_loop()

    async def connect(self, timeout: float) -> Connection:
        for loop in list(self.idle):
            if cast(asyncio.AbstractEventLoop, loop).is_closed():
                close_all(self.idle.pop(loop, []))
        address = self.address
        opening = asyncio.open_connection(address.host, address.port, ssl=address.tls)
        return AsyncioConnection(*await asyncio.wait_for(opening, timeout))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class AsyncioConnection:
    alarm: asyncio.TimerHandle

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    def send(self, request: bytes, timeout: float) -> None:
        self.alarm = asyncio.get_running_loop().call_later(
            timeout, self.reader.set_exception, TimeoutError("timed out")
        )
        self.writer.write(request)

    async def line(self) -> bytes:
        return await self.reader.readline()

    async def read(self, size: int) -> bytes:
        return await (self.reader.read() if size < 0 else self.reader.readexactly(size))

    def rest(self) -> None:
        self.alarm.cancel()

    def close(self) -> None:
        self.rest()
        # Its loop may be gone; the socket is then closed when it is collected.
        with suppress(RuntimeError):
            self.writer.transport.abort()
