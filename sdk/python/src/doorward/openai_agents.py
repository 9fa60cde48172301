"""The OpenAI Agents SDK: `Agent(tools=[govern_tool(run, tool)])`."""

import asyncio
import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agents import FunctionTool, function_tool
from agents.function_schema import function_schema

from ._call import Call, with_mandate_id
from ._decorator import Decorator
from ._errors import DoorwardError
from ._run import Run

__all__ = ["govern_tool"]


def govern_tool(
    run: Run,
    tool: FunctionTool,
    name: str | None = None,
    *,
    agent: str | None = None,
    wait: float | None = None,
) -> FunctionTool:
    """A governed copy of `tool`. A refusal becomes its output, for the model to read.

    Args:
        name: The tool's name in the policy, if it is not its own.
        agent: Who calls it, if not the run's agent.
        wait: Seconds to wait for an approval.
    """
    if not isinstance(tool, FunctionTool):
        raise TypeError(f"only a function tool can be governed, not a {type(tool).__name__}")
    policy_name = name or tool.name
    gated, schema = run.requires_mandate(policy_name, agent), tool.params_json_schema
    if gated:
        schema = with_mandate_id(schema, tool.strict_json_schema)

    async def invoke(context: Any, text: str) -> Any:
        try:
            call = Call(run, policy_name, json.loads(text or "{}"), agent, wait)
        except (ValueError, DoorwardError) as error:
            return f"The arguments are not valid: {error}"
        try:
            return await call.aperform(lambda: tool.on_invoke_tool(context, json.dumps(call.args)))
        except DoorwardError as refusal:
            return str(refusal)

    function = getattr(tool, "__wrapped__", None)
    if function is None:
        return replace(tool, params_json_schema=schema, on_invoke_tool=invoke)
    # The framework converts arguments and turns errors into text, so the gate goes inside that.
    takes_context = function_schema(function, strict_json_schema=False).takes_context
    context = list(inspect.signature(function).parameters)[:takes_context]
    govern = Decorator(run, policy_name, agent, wait, context, gated, refuse_as_text=True)
    inner = function_tool(govern.wrap(awaitable(function)), strict_mode=tool.strict_json_schema)
    return replace(tool, params_json_schema=schema, on_invoke_tool=inner.on_invoke_tool)


def awaitable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only the tool goes to a thread, so that a cancelled run stops waiting for its approval."""

    @functools.wraps(function)
    async def in_thread(*args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(function, *args, **kwargs)

    return function if inspect.iscoroutinefunction(function) else in_thread
