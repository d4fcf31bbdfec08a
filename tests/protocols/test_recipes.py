"""The recipes in docs/mcp.md and the examples in docs/checks.md, as they are printed."""

import os
import re
import sys
from pathlib import Path

from tests.support import mcp_server
from tests.support.a2a_server import a2a_server
from tests.support.project import REPOSITORY, case
from tests.support.server import completion


def blocks(page, language):
    text = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


DIRECT, DIRECT_CASE, WITH_MODEL, A2A, COMMAND = blocks("mcp.md", "yaml")


def run(project, config, **env):
    project.write("evalrun.yaml", config)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    project.evalrun("run", env={"PATH": path, **env}, expect=0)


def test_a_direct_call(project):
    project.write("cases/gifts.yaml", DIRECT_CASE)
    with mcp_server.mcp_server("current") as section:
        run(project, DIRECT, MCP_URL=section["url"])


def test_a_model_with_a_servers_tools(project, server):
    def model(request):
        last = request.json["messages"][-1]
        call = {"id": "1", "type": "function", "function": {"name": "suggest_gifts", "arguments": '{"budget": 30}'}}
        return completion(last["content"]) if last["role"] == "tool" else completion(None, tool_calls=[call])

    server.judge = model
    project.write("server.py", Path(mcp_server.__file__).read_bytes())
    project.cases(case("a", rubric=None, checks=[{"contains": "шкарпетки"}]))
    run(project, WITH_MODEL, MODEL_URL=f"{server.url}/v1")


def test_a2a(project):
    project.cases(case("a", rubric=None, checks=[{"equals": "Hello"}]))
    with a2a_server() as section:
        run(project, A2A, A2A_URL=section["url"])


def test_a_command(project):
    project.write("agent.py", *blocks("mcp.md", "python"))
    project.cases(case("a", rubric=None, checks=[{"equals": "You said: Hello"}, {"toolCalls": []}]))
    run(project, COMMAND)


def test_the_example_cases_pass_on_a_fitting_answer(project, server):
    calls = {"suggest_gifts": {"budget": 3000}, "get_reservation": {}, "update_flight": {"date": "2027-01-08"}}
    reply = {"response": "Socks, 300₴", "toolCalls": [{"name": name, "arguments": calls[name]} for name in calls]}
    server.agent = lambda request: reply
    project.write("checks.py", *blocks("checks.md", "python"))
    for number, text in enumerate(blocks("checks.md", "yaml")):
        project.write(f"cases/{number}.yaml", text)
    assert [each["status"] for each in project.evalrun("run", "--json").cases.values()] == ["passed"] * 3


def test_every_check_and_matcher_in_the_tables_loads(project):
    text = (REPOSITORY / "docs/checks.md").read_text(encoding="utf-8")
    checks = re.findall(r"^\| `(\w+: .*?)` \|", text, re.MULTILINE)
    checks += [f"json: {{a: {matcher}}}" for matcher in re.findall(r"^\| `([\[{].*?)` \|", text, re.MULTILINE)]
    assert len(checks) > 30
    project.write("schemas/gifts.json", {"type": "object"})
    project.write("cases/a.yaml", "id: a\ninput: {userMessage: hi}\nchecks:\n" + "".join(f"- {c}\n" for c in checks))
    project.evalrun("validate", expect=0)
