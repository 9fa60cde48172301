"""As `crates/personal`, with Presidio's pattern recognisers and no language model."""

import json
import sys
import time
from pathlib import Path

import presidio_analyzer.predefined_recognizers as predefined  # type: ignore[import-not-found]

PASSES = 3
RECOGNISERS = {
    "card": predefined.CreditCardRecognizer,
    "iban": predefined.IbanRecognizer,
    "email": predefined.EmailRecognizer,
    "ssn": predefined.UsSsnRecognizer,
    "phone": predefined.PhoneRecognizer,
}
# Presidio scores any nine digits as a social security number, at 0.05. Such guesses are left out.
LEAST_SCORE = 0.3

texts = json.loads(Path(sys.argv[1]).read_text())
recognisers = [RECOGNISERS[name]() for name in sys.argv[2:]]


def search(text: str) -> list[str]:
    results = (hit for it in recognisers for hit in it.analyze(text, it.supported_entities, None))
    return [text[hit.start : hit.end] for hit in results if hit.score >= LEAST_SCORE]


times = []
for _ in range(PASSES):
    start = time.perf_counter()
    found = [search(text) for text in texts]
    times.append(time.perf_counter() - start)
print(json.dumps({"found": found, "seconds": min(times)}))
