"""The system prompt and the tool definitions that stand in for an app."""

import json
from pathlib import Path
from typing import Any

from evalrun.core.config.agent import AgentConfig
from evalrun.core.errors import InputError

_SCHEMA_FIELDS = ("parameters", "input_schema", "inputSchema")
_TOOL_FIELDS = {"type", "name", "description", "strict", "title", "annotations", "outputSchema", "_meta"}
_PROMPT_SUFFIXES = (".md", ".txt", ".prompt")


def system_prompt(config: AgentConfig, root: Path) -> str:
    """As written: a prompt may hold braces, so it has no placeholders."""
    setting = (config.system_prompt or "").strip()
    is_file = len(setting.split()) == 1 or ("\n" not in setting and setting.lower().endswith(_PROMPT_SUFFIXES))
    if not is_file:
        return setting
    if not (prompt := _read(root / setting, "agent.systemPrompt").strip()):
        raise InputError("is empty", file=root / setting, remedy="Write the prompt, or remove agent.systemPrompt.")
    return prompt


def tool_definitions(config: AgentConfig, root: Path) -> list[dict[str, Any]]:
    """Each as {name, description, parameters}, from OpenAI's, Anthropic's or MCP's spelling."""
    file = root / config.tools if isinstance(config.tools, str) else None
    entries = _tools_in(file) if file else list(config.tools)
    tools: dict[str, dict[str, Any]] = {}
    for number, entry in enumerate(entries, 1):
        try:
            tool = _definition(entry)
            if tool["name"] in tools:
                raise ValueError(f"repeats the name {tool['name']}")
        except ValueError as error:
            remedy = "A tool has a name, a description and parameters (a JSON Schema)."
            raise InputError(f"tool {number} of agent.tools {error}", file=file, remedy=remedy) from None
        tools[tool["name"]] = tool
    return list(tools.values())


def _definition(entry: Any) -> dict[str, Any]:
    entry = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str) or not entry["name"]:
        raise ValueError("has no name")
    schema = next((entry[key] for key in _SCHEMA_FIELDS if key in entry), None)
    if schema is None and (unknown := sorted(entry.keys() - _TOOL_FIELDS - set(_SCHEMA_FIELDS))):
        raise ValueError(f"has no parameters, but an unknown key {unknown[0]}")
    if not isinstance(schema, dict | None):
        raise ValueError("has parameters that are not a JSON Schema")
    tool = {"name": entry["name"], "description": entry.get("description") or ""}
    tool["parameters"] = schema or {"type": "object", "properties": {}}
    return tool | ({"strict": entry["strict"]} if "strict" in entry else {})


def _tools_in(file: Path) -> list[Any]:
    try:
        content = json.loads(_read(file, "agent.tools"))
    except (ValueError, RecursionError) as error:
        problem, remedy = getattr(error, "msg", "it nests too deeply"), "Tools in YAML go in the config itself."
        raise InputError(
            f"is not JSON: {problem}", file=file, line=getattr(error, "lineno", None), remedy=remedy
        ) from None
    tools = content.get("tools", [content]) if isinstance(content, dict) else content
    if not isinstance(tools, list):
        raise InputError("holds no list of tools", file=file)
    return tools


def _read(file: Path, setting: str) -> str:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=file, remedy=f"Check {setting}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError("is not UTF-8 text", file=file, remedy="Save it as UTF-8.")
    return text
