"""Sessions: runs that are known by their id, and in which each call names its agent."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ._api import Api, Json, forms, segment
from ._call import Call, Decision
from ._decorator import wrapper
from ._run import Run

if TYPE_CHECKING:
    from ._client import Client

T = TypeVar("T")


def governed_tool(
    client: "Client",
    session_id: str,
    agent_name: str,
    skill_ref: str,
    fn: Callable[[Any], T],
    *,
    wait: float | None = None,
) -> Callable[[Any], T]:
    """Governs a function of one dict, plain or `async`. A hold waits for `wait` seconds."""
    run = Run(client, session_id, agent_name)

    def prepare(*args: Any, **kwargs: Any) -> tuple[Call, Callable[[], T]]:
        # A framework that reads `fn`'s signature passes the dict by its name.
        given = [*args, *kwargs.values()]
        if len(given) != 1:
            raise TypeError(f"`{skill_ref}` takes one dict; `run.tool` governs other functions")
        call = Call(run, skill_ref, given[0], None, wait)
        return call, lambda: fn(call.args)

    return wrapper(fn, prepare)


class Sessions:
    """Each method has an awaitable twin, whose name begins with `a`."""

    def __init__(self, client: "Client") -> None:
        self._client, self._apis = client, client._apis

    async def _open_session(
        self,
        api: Api,
        label: str | None = None,
        external_ref: str | None = None,
        *,
        prompt: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Json:
        """Gives `{"session": {"id": ...}}`."""
        run = await self._client._open_run(
            api, label=label, external_ref=external_ref, prompt=prompt, context=context
        )
        return {
            "session": {
                "id": run.id,
                "label": label,
                "external_ref": external_ref,
                "status": "open",
            }
        }

    async def _check(
        self,
        api: Api,
        session_id: str,
        agent_name: str,
        skill_ref: str,
        input: Mapping[str, Any] | None = None,
    ) -> Decision:
        """As `Run.check`."""
        return await Run(self._client, session_id)._check(api, skill_ref, input, agent_name)

    async def _record(
        self, api: Api, session_id: str, check_id: str, output: Any = None, error: Any = None
    ) -> Json:
        """As `Run.record`."""
        return await Run(self._client, session_id)._record(api, check_id, output, error)

    async def _close_session(self, api: Api, session_id: str) -> Json:
        """As `Run.close`."""
        await Run(self._client, session_id)._close(api)
        status = "open" if session_id == self._client._own_run else "closed"
        return {"session": {"id": session_id, "status": status}}

    async def _get_session(self, api: Api, session_id: str) -> Json:
        """The `session`, its `actions` and its `auditEvents`."""
        return await api.get(f"/api/proxy/sessions/{segment(session_id)}")

    open_session, aopen_session = forms(_open_session)
    check, acheck = forms(_check)
    record, arecord = forms(_record)
    close_session, aclose_session = forms(_close_session)
    get_session, aget_session = forms(_get_session)
