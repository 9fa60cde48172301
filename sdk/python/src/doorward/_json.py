"""Python values as JSON: exactly for arguments, and at all costs for results."""

import copy
import dataclasses
import gc
import json
import math
import re
from collections.abc import Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from itertools import chain
from json.encoder import encode_basestring
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ._errors import InvalidArgumentsError

# The server reads 100 levels, and a request's own object is one.
MAX_DEPTH = 98
# Python neither writes nor reads much longer integers.
MAX_INT_BITS = 14_000
CIRCULAR = "<circular>"
TEXTUAL = (UUID, PurePath, IPv4Address, IPv6Address, IPv4Network, IPv6Network)
SURROGATE = re.compile("[\ud800-\udfff]")
SCALARS = frozenset({str, int, float, bool, type(None)})
PLAIN = SCALARS | {dict, list}
ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


class Inexact(Exception):
    """Says what JSON cannot carry. `path` leads to it, from the inside out."""

    def __init__(self, what: str) -> None:
        self.what = what
        self.path: list[object] = []


def exact(value: object) -> str:
    """The JSON of `value`, which loses nothing that a rule could ask about."""
    try:
        return plain(value) or Writer().write(value)
    except Inexact as error:
        where = "".join(f"[{step!r}]" for step in reversed(error.path))
        text = f"Doorward cannot judge args{where}, which is {error.what}."
        raise InvalidArgumentsError(text) from None


def snapshot(value: Any) -> tuple[str, Any]:
    """The exact JSON of `value`, and a copy that holds just what that says."""
    if text := plain(value):
        return text, read(text)
    try:
        copied = copy.deepcopy(value)
    except Exception as error:
        exact(value)  # This says more exactly what is wrong, if it can.
        raise InvalidArgumentsError("Doorward cannot copy these arguments.") from error
    return exact(copied), copied


def plain(value: object) -> str | None:
    """The JSON of a value that has only JSON's own types, from the much faster built-in encoder."""
    try:
        # The encoder comes first, since it finds a cycle.
        text = ENCODER.encode(value)
        if is_plain(value) and (text.isascii() or not SURROGATE.search(text)):
            return text
    except Exception:  # noqa: BLE001, S110
        pass
    return None


def read(text: str) -> Any:
    """The collector would search each new list and dict for cycles, and take four times as long."""
    # Another thread may have paused it. Only one that will resume it may pause it.
    if not gc.isenabled():
        return json.loads(text)
    gc.disable()
    try:
        return json.loads(text)
    finally:
        gc.enable()


def is_plain(value: Any) -> bool:
    """It goes level by level, so that the work on each value is done by built-in code."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        types = set(map(type, level))
        if types <= SCALARS:
            return True
        if not types <= PLAIN:
            return False
        dicts = [it for it in level if type(it) is dict] if dict in types else []
        lists = [it for it in level if type(it) is list] if list in types else []
        if not {str}.issuperset(map(type, set().union(*dicts))):
            return False
        level = list(chain.from_iterable(chain(map(dict.values, dicts), lists)))
    return False


def body(**members: object) -> str:
    """A request's body, without the members that are `None`."""
    return exact({name: value for name, value in members.items() if value is not None})


def loose(value: object) -> str:
    """The JSON of any value. What JSON cannot carry is written as text."""
    return plain(value) or LooseWriter().write(value)


def text_of(value: object) -> str:
    try:
        text = value.decode(errors="replace") if isinstance(value, bytes | bytearray) else value
        return SURROGATE.sub("\ufffd", str(text))
    except Exception:  # noqa: BLE001
        return f"<{type(value).__name__}>"


def fields(value: Any) -> Mapping[Any, Any] | None:
    """The members of a mapping, a dataclass or a pydantic model."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if not hasattr(type(value), "model_fields"):
        return None
    # Not `model_dump`, which may leave out or rewrite what the tool will read.
    declared = {name: getattr(value, name) for name in type(value).model_fields}
    return {**declared, **(value.model_extra or {})}


class Writer:
    def __init__(self) -> None:
        self.within: set[int] = set()

    def write(self, value: Any) -> str:
        if isinstance(value, str):
            if not value.isascii() and SURROGATE.search(value):
                raise Inexact("text with a lone surrogate")
            return encode_basestring(value)
        if value is None or isinstance(value, bool):
            return "null" if value is None else "true" if value else "false"
        if isinstance(value, int) and value.bit_length() <= MAX_INT_BITS:
            return int.__repr__(value)
        if isinstance(value, float) and math.isfinite(value):
            return float.__repr__(value)
        if isinstance(value, list | tuple | set | frozenset):
            items = self.write_all(value, enumerate(value))
            return f"[{','.join(sorted(items) if isinstance(value, set | frozenset) else items)}]"
        if (members := fields(value)) is not None:
            names, items = self.names(members), self.write_all(value, members.items())
            return "{" + ",".join(map(":".join, zip(names, items, strict=True))) + "}"
        if isinstance(value, Decimal) and value.is_finite():
            return Decimal.__str__(value)
        if isinstance(value, Enum):
            return self.write(value.value)
        if isinstance(value, date | time):
            return self.write(value.isoformat())
        if isinstance(value, TEXTUAL) or type(value).__module__ == "pydantic.networks":
            return self.write(str(value))
        is_number = isinstance(value, float | Decimal)
        raise Inexact(str(value) if is_number else f"of type {type(value).__name__}")

    def write_all(self, parent: object, children: Iterable[tuple[object, object]]) -> list[str]:
        if id(parent) in self.within or len(self.within) >= MAX_DEPTH:
            raise Inexact("circular or nested too deeply")
        self.within.add(id(parent))
        written = []
        try:
            for step, child in children:
                try:
                    written.append(self.write(child))
                except Inexact as error:
                    error.path.append(step)
                    raise
        finally:
            self.within.remove(id(parent))
        return written

    def names(self, members: Iterable[object]) -> Iterable[str]:
        names: dict[str, None] = {}
        for key in members:
            name = self.write(key)
            name = name if name.startswith('"') else encode_basestring(name)
            names[self.rename(name, len(names)) if name in names else name] = None
        return names

    def rename(self, name: str, position: int) -> str:
        raise Inexact(f"a mapping with two keys that are both {name} in JSON")


class LooseWriter(Writer):
    def write(self, value: Any) -> str:
        try:
            return super().write(value)
        except Exception:  # noqa: BLE001
            return encode_basestring(CIRCULAR if id(value) in self.within else text_of(value))

    def rename(self, name: str, position: int) -> str:
        return f'{name[:-1]} ({position})"'


def as_seen(original: Any, sent: str, seen: Any) -> Any:
    """`original` if the policy left its JSON, `sent`, alone. Otherwise a masked copy."""
    try:
        parsed = read(sent)
        # A part that is kept could lead back round to one that is masked.
        return seen if parsed != seen and CIRCULAR in sent else graft(original, parsed, seen)
    except Exception:  # noqa: BLE001
        return seen


def restored(args: Any, sent: str, judged: dict[str, Any], omit: str) -> Any:
    """`args` with the values that the gate put in place of its stand-ins, without the key `omit`."""
    before, after = read(sent), dict(judged)
    if isinstance(args, dict):
        before.pop(omit, None)
        after.pop(omit, None)
    return graft(args, before, after)


def graft(original: Any, sent: Any, seen: Any) -> Any:
    """Keeps the parts that are unchanged, since JSON would lose their types."""
    if sent == seen:
        return original
    if isinstance(original, list | tuple) and isinstance(seen, list) and len(seen) == len(original):
        items = map(graft, original, sent, seen)
        if isinstance(original, list):
            return list(items)
        return getattr(original, "_make", tuple)(items)
    if not (isinstance(sent, dict) and isinstance(seen, dict) and list(sent) == list(seen)):
        return seen
    members = fields(original)
    if members is None:
        return seen
    parts = zip(members.items(), sent.values(), seen.values(), strict=True)
    grafted = {key: graft(value, before, after) for (key, value), before, after in parts}
    if isinstance(original, Mapping):
        return grafted
    if not dataclasses.is_dataclass(original):
        return original.model_copy(update=grafted)
    masked = copy.copy(original)
    for name, value in grafted.items():
        object.__setattr__(masked, name, value)
    return masked
