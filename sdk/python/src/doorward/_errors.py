"""What the SDK raises. Each message is fit to show to a model."""

import json
from collections.abc import Sequence
from typing import Any


class DoorwardError(Exception):
    """The base of the others. From a governed tool, all but `ToolError` mean it did not run."""


class GovernanceDeniedError(DoorwardError):
    """The gate refused the call. `code` is stable, and `reason` says what to do next."""

    def __init__(
        self,
        code: str,
        reason: str,
        rule: str | None = None,
        approval_id: str | None = None,
        next_steps: Sequence[Any] = (),
    ) -> None:
        super().__init__(code, reason)
        self.code, self.reason, self.rule = code, reason, rule
        self.approval_id, self.next_steps = approval_id, next_steps

    def __str__(self) -> str:
        steps = f" Next steps: {json.dumps(self.next_steps)}" if self.next_steps else ""
        return f"Doorward refused this call ({self.code}): {self.reason}{steps}"


class ApprovalRequiredError(GovernanceDeniedError):
    """The call is held. Once `approval_id` is approved, the same call is allowed."""


class ApiError(DoorwardError):
    """The server did not accept a request, or its answer made no sense."""

    def __init__(self, status: int, body: Any) -> None:
        super().__init__(status, body)
        self.status, self.body = status, body
        problem = body if isinstance(body, dict) else {}
        self.code: str | None = problem.get("code")
        self.detail = str(problem.get("detail") or problem.get("error") or body)[:2000]

    def __str__(self) -> str:
        return f"Doorward answered {self.status}: {self.detail}"


class UnreachableError(DoorwardError):
    """No answer came, after every retry."""


class InvalidArgumentsError(DoorwardError, TypeError):
    """JSON cannot carry the arguments exactly, so they cannot be judged."""


class ToolError(DoorwardError):
    """Stands in for a tool's own error, whose text the content policy masked or withheld."""
