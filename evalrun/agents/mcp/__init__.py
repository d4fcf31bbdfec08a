"""A client for the tools of an MCP server."""

from evalrun.agents.mcp.agent import McpAgent
from evalrun.agents.mcp.tools import McpTools

__all__ = ["McpAgent", "McpTools"]
