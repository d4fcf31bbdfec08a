"""The official MCP server with a few gift tools. Run as a script, it speaks over stdio."""

import os
import sys
from contextlib import contextmanager
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

WAYS = ("current", "earlier", "stdio")


class Gifts(BaseModel):
    gifts: list[str]
    total: int


def gift_server():
    server, orders = MCPServer("gifts", log_level="CRITICAL"), []

    @server.tool()
    def suggest_gifts(budget: int) -> Gifts:
        """Gifts within a budget."""
        return Gifts(gifts=["шкарпетки", "bottle"], total=budget - 1)

    @server.tool()
    def echo(text: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Text"})]) -> str:
        """Says the text back."""
        return text

    @server.tool()
    def order(gift: str) -> str:
        """Places an order, and says how many there are for this gift."""
        orders.append(gift)
        return f"order {orders.count(gift)}"

    @server.tool()
    def sold_out() -> str:
        """Always fails."""
        raise ToolError("nothing is left")

    @server.tool()
    def shop_name() -> str:
        """Reads the server's environment."""
        return os.environ.get("SHOP", "")

    return server


def _earlier(app):
    """Without its version header, the probe meets the server's handshake side, as on a server from 2025."""

    async def serve(scope, receive, send):
        if scope["type"] == "http":
            scope["headers"] = [pair for pair in scope["headers"] if pair != (b"mcp-protocol-version", b"2026-07-28")]
        await app(scope, receive, send)

    return serve


@contextmanager
def mcp_server(way):
    """Yields the `agent.mcp` section for one of WAYS."""
    if way == "stdio":
        yield {"command": [sys.executable, "-P", __file__]}
        return
    from tests.support.asgi import serving

    app = gift_server().streamable_http_app()
    with serving(lambda _: _earlier(app) if way == "earlier" else app) as url:
        yield {"url": f"{url}/mcp"}


if __name__ == "__main__":
    gift_server().run()
