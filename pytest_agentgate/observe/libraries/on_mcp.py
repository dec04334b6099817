"""The client of the `mcp` package, which the frameworks' MCP support is built on."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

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
