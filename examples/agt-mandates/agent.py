"""Keeps the Agent Governance Toolkit's PolicyEvaluator, and adds Doorward's mandates behind it."""

import json
import os
from collections.abc import Callable
from typing import Any
from urllib.request import Request, urlopen

from agent_os.policies import (
    PolicyAction,
    PolicyCondition,
    PolicyDefaults,
    PolicyDocument,
    PolicyEvaluator,
    PolicyOperator,
    PolicyRule,
)

Json = dict[str, Any]

CEILING = PolicyRule(
    name="transfer-ceiling",
    condition=PolicyCondition(field="amount", operator=PolicyOperator.GT, value=100_000),
    action=PolicyAction.DENY,
    message="Transfers above 100,000 are made by people.",
)
DEFAULTS = PolicyDefaults(action=PolicyAction.ALLOW)
EVALUATOR = PolicyEvaluator([PolicyDocument(name="finance", defaults=DEFAULTS, rules=[CEILING])])


def post(path: str, body: Json) -> Json:
    """Raises unless Doorward answers with a success, so that no tool runs while it is down."""
    request = Request(
        os.environ.get("DOORWARD_URL", "http://127.0.0.1:7373") + path,
        json.dumps(body).encode(),
        {"Authorization": f"Bearer {os.environ['DOORWARD_API_KEY']}"},
    )
    with urlopen(request, timeout=30) as answer:
        return dict(json.load(answer))


def governed(run: str, tool: Callable[..., Json], **args: Any) -> Json:
    """The toolkit speaks first: no mandate lifts its refusal, and its refusal uses none up."""
    own_args = {name: value for name, value in args.items() if name != "mandateId"}
    permission = EVALUATOR.evaluate(own_args | {"tool_name": tool.__name__})
    if not permission.allowed:
        return {"refusedBy": "the toolkit", "code": permission.matched_rule}
    decision = post(f"/v1/runs/{run}/check", {"tool": tool.__name__, "args": args})
    if not decision["allowed"]:
        return {"refusedBy": "Doorward"} | decision
    output = tool(**own_args)
    post(f"/v1/runs/{run}/record", {"callId": decision["callId"], "output": output})
    return output


def transfer_funds(amount: int, toPayee: str) -> Json:
    """Stands in for the bank."""
    return {"amount": amount, "payee": toPayee, "reference": "TXN-20418"}


def main() -> None:
    run = post("/v1/runs", {"agent": "treasurer"})["id"]

    def attempt(what: str, amount: int = 45_000, **extra: str) -> Json:
        answer = governed(run, transfer_funds, amount=amount, toPayee="IRS", **extra)
        refused = "refusedBy" in answer
        print(f"{what}:", "refused by {refusedBy} ({code})".format(**answer) if refused else "ran")
        return answer

    refusal = attempt("No mandate")
    attempt("An invented id", mandateId="IRS-EIN-000000000")

    create = refusal["nextSteps"][0]
    mandate = post(create["path"], create["body"])["id"]
    attempt("Above the toolkit's ceiling", amount=450_000, mandateId=mandate)
    attempt("Another amount", amount=54_000, mandateId=mandate)
    evidence = attempt("As committed", mandateId=mandate)

    receipt = post(f"/v1/mandates/{mandate}/receipts", {"evidence": evidence})
    print("The receipt:", receipt["status"])
    attempt("The same mandate again", mandateId=mandate)
    post(f"/v1/runs/{run}/close", {})


if __name__ == "__main__":
    main()
