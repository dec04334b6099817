"""The client of the `mcp` package, which the frameworks' MCP support is built on."""

import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

from pytest_agentgate.common.jsonio import as_text, plain
from pytest_agentgate.observe.patching import Method, Patches


class McpObserver(Protocol):
    def served(self, session: object, names: list[str]) -> None:
        """A session was opened, or has listed these tools."""

    async def call(
        self, name: str, args: dict[str, Any], send: Callable[[], Awaitable[Any]], resumes: bool
    ) -> Any:
        """Returns what `send` does. A call `resumes` after the server asked for more input."""


def wrap_mcp(patches: Patches, observer: McpObserver) -> None:
    def wrapping_open(open: Method) -> Method:
        async def observed(session: Any) -> Any:
            observer.served(session, [])
            return await open(session)

        return observed

    def wrapping_list(list_tools: Method) -> Method:
        async def observed(session: Any, *args: Any, **options: Any) -> Any:
            listed = await list_tools(session, *args, **options)
            observer.served(session, [tool.name for tool in listed.tools])
            return listed

        return observed

    def wrapping_call(call_tool: Method) -> Method:
        async def observed(
            session: Any, name: str, arguments: Any = None, *args: Any, **options: Any
        ) -> Any:
            send = partial(call_tool, session, name, arguments, *args, **options)
            resumes = bool(options.get("request_state") or options.get("input_responses"))
            return await observer.call(name, arguments or {}, send, resumes)

        return observed

    def wrap(module: Any) -> None:
        patches.wrap(module.ClientSession, "__aenter__", wrapping_open)
        patches.wrap(module.ClientSession, "list_tools", wrapping_list)
        patches.wrap(module.ClientSession, "call_tool", wrapping_call)

    patches.when_imported("mcp.client.session", wrap)


def outcome(result: Any) -> tuple[Any, bool]:
    """What a tool returned, and whether the server says that it failed."""
    data = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    content = data.get("content")
    if content and all(part.get("type") == "text" for part in content):
        content = "\n".join(part["text"] for part in content)
    return content or data.get("structuredContent"), bool(data.get("isError"))


def made_result(value: Any, *, failed: bool = False) -> Any:
    """What a server sends for a tool that returned `value`, or that failed with that message."""
    data: dict[str, Any] = {"content": [_text_part(value)], "isError": failed}
    if not failed:
        value = plain(value)
        data["structuredContent"] = value if isinstance(value, dict) else {"result": value}
    return _validated(data)


def changed_result(result: Any, text: Callable[[Any], Any], structure: Callable[[Any], Any]) -> Any:
    """`result` with its text changed and, if that did change, its structured content too."""
    data = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    if "content" not in data:
        return result
    before = "\n".join(part["text"] for part in data["content"] if part.get("type") == "text")
    structured = data.pop("structuredContent", None)
    before = before or (as_text(structured) if structured else "")
    if not before or (after := text(before)) is before:
        return result
    others = [part for part in data["content"] if part.get("type") != "text"]
    data["content"] = [_text_part(after), *others]
    if structured is not None:
        # Servers wrap any value that is not an object.
        is_wrapped = structured.keys() == {"result"}
        changed = (
            {"result": structure(structured["result"])} if is_wrapped else structure(structured)
        )
        data["structuredContent"] = changed if isinstance(changed, dict) else None
    return _validated(data)


def _text_part(value: Any) -> dict[str, str]:
    return {"type": "text", "text": as_text(value)}


def _validated(data: dict[str, Any]) -> Any:
    return sys.modules["mcp.client.session"].types.CallToolResult.model_validate(data)
