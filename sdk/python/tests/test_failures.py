import asyncio
import socket
import ssl
import subprocess
import time

import pytest

import doorward
from doorward import ApiError, Client, Run, UnreachableError, Withheld

BUSY = (503, b'{"code": "busy"}', {})


@pytest.fixture(params=["blocking", "asyncio"])
def call(request, run, relay):
    """Makes one governed call through the relay, and counts how often the tool ran."""

    def echo():
        call.ran += 1
        return "project-nightjar"

    async def later():
        return echo()

    def call(url=relay.url, **options):
        with Client(url, **options) as client:
            govern = Run(client, run.id).tool("echo", mandate=False)
            return govern(echo)() if request.param == "blocking" else asyncio.run(govern(later)())

    call.ran = 0
    return call


def test_one_connection_carries_both_requests(call, relay):
    assert call() == "[REDACTED]"
    assert len({address for _, _, address in relay.seen}) == 1


def test_lost_answers_are_asked_for_again_and_count_once(call, relay, run):
    relay.faults = {"check": ["lose", BUSY], "record": ["lose"]}
    assert (call(), call.ran) == ("[REDACTED]", 1)
    keys = [key for route, key, _ in relay.seen if route == "check"]
    assert keys[0] and keys == keys[:1] * 3
    assert [it["type"] for it in run.events()] == ["run_opened", "call", "result"]


def test_retry_after_is_honoured_within_the_timeout(call, relay):
    relay.faults = {"check": [(503, b"", {"Retry-After": "1"})]}
    start = time.monotonic()
    assert call() == "[REDACTED]"
    assert time.monotonic() - start >= 1
    relay.faults = {"check": [(429, b"", {"Retry-After": "60"})]}
    with pytest.raises(ApiError, match="429"):
        call()


@pytest.mark.parametrize(
    "answer",
    [
        (200, b"<html>", {}),
        (200, b"{}", {}),
        (200, b'{"allowed": "false", "callId": "x"}', {}),
        (200, b'{"allowed": true}', {}),
        (500, b'{"allowed": true, "callId": "x"}', {}),
        (307, b"", {"Location": "/elsewhere"}),
    ],
)
def test_a_strange_answer_allows_nothing(call, relay, answer):
    relay.faults = {"check": [answer]}
    with pytest.raises(ApiError):
        call()
    assert (call.ran, len(relay.seen)) == (0, 1)


def test_a_silent_or_absent_gate_allows_nothing(call, relay):
    relay.faults = {"check": ["hang"]}
    with pytest.raises(UnreachableError, match="timed out"):
        call(timeout=0.2, retries=0)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError):
            call(f"http://127.0.0.1:{unused.getsockname()[1]}", retries=1)
    assert call.ran == 0


def test_tls_is_verified(call, relay, tmp_path):
    pem = tmp_path / "server.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    relay.socket = context.wrap_socket(relay.socket, server_side=True)
    url = relay.url.replace("http", "https")
    with pytest.raises(UnreachableError, match="CERTIFICATE_VERIFY_FAILED"):
        call(url, retries=0)
    assert call(url, ssl_context=ssl.create_default_context(cafile=pem)) == "[REDACTED]"


def test_unrecorded_output_is_withheld_and_never_a_failure(call, relay, ledger, run, caplog):
    relay.faults = {"record": [BUSY, BUSY]}
    notice = call(retries=0)
    assert isinstance(notice, Withheld) and "nightjar" not in notice
    assert (notice.code, notice.output) == ("unrecorded", "project-nightjar")
    assert "not on record" in caplog.text
    assert call(retries=0, return_unscreened=True) == "project-nightjar"
    assert ledger(run, "result") == []


def test_neither_recording_nor_closing_hides_a_tools_error(relay):
    relay.faults = {"record": [BUSY], "close": [BUSY]}
    with pytest.raises(ZeroDivisionError), Client(relay.url, retries=0).run("helpdesk"):
        doorward.tool("echo")(lambda: 1 / 0)()


def test_a_result_is_recorded_although_the_caller_cancelled(relay, run, ledger):
    relay.faults = {"record": [(503, b"", {"Retry-After": "9"})]}

    async def cancel_after_the_tool():
        task = asyncio.current_task()

        @Run(Client(relay.url), run.id).tool("echo", mandate=False)
        async def echo():
            asyncio.get_running_loop().call_later(0.3, task.cancel)
            return "done"

        with pytest.raises(asyncio.CancelledError):
            await echo()
        await asyncio.gather(*asyncio.all_tasks() - {task})

    asyncio.run(cancel_after_the_tool())
    assert ledger(run, "result") == [{"output": "done"}]


@pytest.mark.parametrize("settings", [("127.0.0.1:7373", ""), (None, "key\r\nHost: x")])
def test_bad_settings_are_refused_at_once(settings):
    with pytest.raises(ValueError):
        Client(*settings)
