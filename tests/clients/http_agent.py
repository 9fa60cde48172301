"""An agent in a sandbox that uses Python's HTTP clients, with no settings. It takes one errand."""

import json
import socket
import ssl
import sys


def refund() -> None:
    """Asks again for each line of its input."""
    import stripe

    client = stripe.StripeClient("sk_test_made_up")
    for _ in sys.stdin:
        try:
            made = client.v1.refunds.create(
                {"charge": "ch_1", "amount": 5000, "metadata": {"order": "A"}}
            )
            print(json.dumps({"id": made.id}), flush=True)
        except stripe.PermissionError as error:
            print(json.dumps({**error.json_body, "shown": str(error)}), flush=True)


def get() -> None:
    import requests

    print(requests.get("https://api.example/echo").text)
    try:
        requests.get("https://other.example/page").raise_for_status()
    except requests.HTTPError as error:
        print(error)


def websocket() -> None:
    from websockets.sync.client import connect

    with connect("wss://api.example/chat") as chat:
        print(chat.recv())
        # It ends as the credential starts, and must not be held back for that.
        chat.send("says m")
        print(chat.recv())


def fronted() -> None:
    """Verifies as strictly as Python 3.13 does, and names one host to TLS and another to HTTP."""
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    for tls_name, host in [("api.example", "docs.example"), ("docs.example", "api.example")]:
        with context.wrap_socket(
            socket.create_connection((tls_name, 443)), server_hostname=tls_name
        ) as tls:
            tls.sendall(f"GET /echo HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
            print(tls.makefile().readline())


def aws() -> None:
    """Signs again each request that the host has seen, as AWS's own library does."""
    from botocore.auth import S3SigV4Auth, SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    for line in sys.stdin:
        seen = json.loads(line)
        parts = dict(
            it.strip(",").split("=") for it in seen["headers"]["authorization"].split()[1:]
        )
        headers = {"host": seen["headers"][":authority"], **seen["headers"]}
        headers = {name: headers[name] for name in parts["SignedHeaders"].split(";")}
        request = AWSRequest(
            seen["method"], f"https://host{seen['url']}", headers, seen["text"].encode()
        )
        request.context["timestamp"] = headers["x-amz-date"]
        key, _, region, service, _ = parts["Credential"].split("/")
        signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(
            Credentials(key, sys.argv[2]), service, region
        )
        text = signer.string_to_sign(request, signer.canonical_request(request))
        print(signer.signature(text, request) == parts["Signature"])


{"refund": refund, "get": get, "websocket": websocket, "fronted": fronted, "aws": aws}[
    sys.argv[1]
]()
