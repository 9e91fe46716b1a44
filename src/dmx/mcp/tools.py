"""Operations as MCP tools, in as few bytes as will do: every one of them is always in the model's context."""

from collections.abc import Callable
from typing import Any

from mcp import types

from dmx.errors import DmxError, nearest
from dmx.operations.registry import Parameter, parameters

ROOT = Parameter("workspace_root", str, (), False, "")
_TYPES = {str: "string", bool: "boolean", int: "integer", list: "array"}


def describe(name: str, operation: Callable[..., Any], *extra: Parameter) -> types.Tool:
    given = [*parameters(operation), *extra]
    schema: dict[str, Any] = {"type": "object", "properties": {each.name: _schema(each) for each in given}}
    if required := [each.name for each in given if each.required]:
        schema["required"] = required
    return types.Tool(name=name, description=" ".join((operation.__doc__ or "").split()), input_schema=schema)


def checked(
    operation: Callable[..., Any], arguments: dict[str, Any] | None, *extra: Parameter
) -> dict[str, Any]:
    known = {each.name: each for each in (*parameters(operation), *extra)}
    given = {name: value for name, value in (arguments or {}).items() if value is not None}
    for name, value in given.items():
        if not (wanted := known.get(name)):
            raise DmxError(f"There is no argument `{name}`. {nearest(name, known)}")
        if wanted.kind is list and isinstance(value, str):
            value = given[name] = value.replace(",", " ").split()
        items = value if isinstance(value, list) else []
        if type(value) is not wanted.kind or not all(isinstance(item, str) for item in items):
            raise DmxError(f"`{name}` must be of type {_TYPES[wanted.kind]}.")
        if wanted.choices and value not in wanted.choices:
            raise DmxError(f"`{name}` must be one of: {', '.join(wanted.choices)}.")
    if missing := [name for name, each in known.items() if each.required and name not in given]:
        raise DmxError(f"`{missing[0]}` is required.")
    return given


def reply(text: str, *, failed: bool = False) -> types.CallToolResult:
    # A file name that is not UTF-8 cannot go into JSON as it is.
    text = text.encode(errors="replace").decode()
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)


def _schema(parameter: Parameter) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": _TYPES[parameter.kind]}
    if parameter.choices:
        schema["enum"] = list(parameter.choices)
    if parameter.kind is list:
        schema["items"] = {"type": "string"}
    if parameter.default is True:
        schema["default"] = True
    return schema
