"""Masking source code, prose and JSON, beside a plain aho-corasick search."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import process, tools
from harness.bench import Bench
from harness.report import Figure, Target, ratio

REDACTION = tools.crate("redaction")
NEEDS = [REDACTION]

TEXTS = {"source code": "crates/*/src/**/*.rs", "prose": "docs/*.md", "JSON": "docs/*.json"}
PEERS = ["aho-corasick", "vectorised aho-corasick"]
TEXT_BYTES = 4_000_000


def scan(file: Path, engine: str) -> float:
    return float(process.output([REDACTION.path, engine, file], file.parent))


def measure(bench: Bench) -> Iterator[Figure]:
    file = bench.folder() / "text"
    for name, files in TEXTS.items():
        text = b"".join(path.read_bytes() for path in sorted(tools.REPOSITORY.glob(files)))
        file.write_bytes(text * (TEXT_BYTES // len(text) + 1))
        ours, *peers = bench.compare(["Doorward", *PEERS], partial(scan, file))
        yield Figure(f"Doorward, {name}", ours, "MB/s")
        for peer, speed in zip(PEERS, peers, strict=True):
            yield Figure(f"{peer}, {name}", speed, "MB/s")
        yield ratio(
            f"speed against the faster, {name}", ours, max(peers), Target("at least", 1 / 2)
        )
