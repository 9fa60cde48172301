"""Govern an agent's tools with Doorward: check, run, record."""

from ._call import Decision, Withheld
from ._client import Client, create_client, run
from ._decorator import current_run, tool
from ._errors import (
    ApiError,
    ApprovalRequiredError,
    DoorwardError,
    GovernanceDeniedError,
    InvalidArgumentsError,
    ToolError,
    UnreachableError,
)
from ._run import Run
from ._sessions import governed_tool

__all__ = [
    "ApiError",
    "ApprovalRequiredError",
    "Client",
    "Decision",
    "DoorwardError",
    "GovernanceDeniedError",
    "InvalidArgumentsError",
    "Run",
    "ToolError",
    "UnreachableError",
    "Withheld",
    "create_client",
    "current_run",
    "governed_tool",
    "run",
    "tool",
]
