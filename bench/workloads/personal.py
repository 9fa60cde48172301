"""Finding personal data in labelled texts, beside Presidio's pattern recognisers."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import process, tools
from harness.bench import Bench, require
from harness.report import Figure, Target, ratio


def install_presidio() -> Path:
    prefix = tools.PEERS / "presidio"
    if not any(prefix.glob("lib/*/site-packages/presidio_analyzer")):
        tools.call(sys.executable, "-m", "venv", prefix)
        tools.call(prefix / "bin/pip", "install", "--quiet", "presidio-analyzer==2.2.366")
    return prefix


PERSONAL = tools.crate("personal")
PRESIDIO = tools.tool("presidio", install_presidio)
NEEDS = [PERSONAL, PRESIDIO]

DATA = tools.REPOSITORY.parent / "shared/data/personal-data.jsonl"
# Each detector, with its label in the data.
EXACT = {"card": "CREDIT_CARD", "iban": "IBAN_CODE", "email": "EMAIL_ADDRESS", "ssn": "US_SSN"}
PHONE = {"phone": "PHONE_NUMBER"}

Rows = list[dict[str, Any]]
Found = list[list[str]]


def recall(rows: Rows, found: Found, label: str) -> float:
    """A value counts only if all of it is masked."""
    hits = [
        any(value in masked for masked in values)
        for row, values in zip(rows, found, strict=True)
        for kind, value in row["spans"]
        if kind == label
    ]
    return 100 * sum(hits) / len(hits)


def false_alarms(rows: Rows, found: Found, labels: set[str]) -> float:
    changed = [
        bool(values)
        for row, values in zip(rows, found, strict=True)
        if not any(kind in labels for kind, _ in row["spans"])
    ]
    return 100 * sum(changed) / len(changed)


def measure(bench: Bench) -> Iterator[Figure]:
    require(DATA.exists(), f"there is no {DATA}")
    rows = [json.loads(line) for line in DATA.read_text().splitlines()]
    file = bench.folder() / "texts.json"
    file.write_text(json.dumps([row["text"] for row in rows]))
    # Its e-mail recogniser would otherwise try to download a list of domain endings.
    offline = ["env", "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS="]
    presidio = [*offline, f"{PRESIDIO.path}/bin/python", str(tools.BENCH / "clients/presidio.py")]
    for name, kinds in [("four kinds", EXACT), ("phone", PHONE)]:
        ours, theirs = (
            json.loads(process.output([*command, file, *kinds], file.parent))
            for command in ([PERSONAL.path], presidio)
        )
        has_targets = kinds is EXACT
        for detector, label in kinds.items():
            peer = recall(rows, theirs["found"], label)
            least = [Target("at least", max(97, peer))] * has_targets
            yield Figure(
                f"Doorward finds, {detector}", recall(rows, ours["found"], label), "%", *least
            )
            yield Figure(f"Presidio finds, {detector}", peer, "%")
        alarms, peer = (
            false_alarms(rows, it["found"], set(kinds.values())) for it in (ours, theirs)
        )
        most = [Target("at most", min(1, peer))] * has_targets
        yield Figure(f"Doorward changes other texts, {name}", alarms, "%", *most)
        yield Figure(f"Presidio changes other texts, {name}", peer, "%")
        faster = [Target("at least", 100)] * has_targets
        yield ratio(f"speed against Presidio, {name}", theirs["seconds"], ours["seconds"], *faster)
