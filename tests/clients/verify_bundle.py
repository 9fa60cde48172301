"""A second verifier, written from docs/ledger.md alone. Prints how many events it checked."""

import json
import os
from base64 import b64decode
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def signed_text(note, verifier_key):
    name, key_id, key = verifier_key.split("+", 2)
    key = b64decode(key)
    assert sha256(name.encode() + b"\n" + key).hexdigest()[:8] == key_id
    text, signatures = note.rsplit("\n\n", 1)
    lines = [line.split(" ") for line in signatures.splitlines()]
    found = [b64decode(line[2]) for line in lines if line[1] == name]
    signature = next(it[4:] for it in found if it[:4].hex() == key_id)
    message = text + "\n"
    if key[0] == 4:
        message = f"cosignature/v1\ntime {int.from_bytes(signature[:8])}\n{message}"
    Ed25519PublicKey.from_public_bytes(key[1:]).verify(signature[-64:], message.encode())
    return text.split("\n")


def push(peaks, level, node):
    while peaks and peaks[-1][0] == level:
        level, node = level + 1, sha256(b"\x01" + peaks.pop()[1] + node).digest()
    assert not peaks or peaks[-1][0] > level
    peaks.append((level, node))


with open(os.environ["BUNDLE"], "rb") as file:
    *lines, last = file.readlines()
checkpoint = json.loads(lines[0])["checkpoint"]
_, size, root = signed_text(checkpoint, os.environ["LOG_KEY"])
signed_text(checkpoint, os.environ["WITNESS_KEY"])
title, digest = signed_text(json.loads(last)["seal"], os.environ["LOG_KEY"])
assert (title, b64decode(digest)) == ("doorward bundle seal", sha256(b"".join(lines)).digest())

peaks, numbers = [], {}
for line in map(json.loads, lines[1:]):
    if "gap" in line:
        push(peaks, line["gap"][0], b64decode(line["gap"][1]))
        continue
    event = json.loads(line["event"])
    assert event["seq"] == sum(1 << level for level, _ in peaks)
    push(peaks, 0, sha256(b"\x00" + line["event"].encode()).digest())
    if "digest" in event and "erasedBy" not in line:
        payload = b64decode(line["salt"]) + line["payload"].encode()
        assert sha256(payload).digest() == b64decode(event["digest"])
    if "run" in event and not line.get("cited"):
        assert event["n"] == numbers.get(event["run"], 0)
        numbers[event["run"]] = event["n"] + 1

assert sum(1 << level for level, _ in peaks) == int(size)
node = peaks.pop()[1]
while peaks:
    node = sha256(b"\x01" + peaks.pop()[1] + node).digest()
assert node == b64decode(root)
print(sum(numbers.values()))
