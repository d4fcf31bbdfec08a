import json
import socket
import sys

import jsonschema
import pytest

from evalrun.core.values import typed
from evalrun.suite.documents import parse_yaml
from tests.support.project import REPOSITORY, case
from tests.support.server import free_port


@pytest.fixture(autouse=True)
def one_case(project):
    project.cases(case("a"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "agent:\n  url: http://127.0.0.1\n  timeot: 5\n",
            "evalrun.yaml:3: unknown key agent.timeot Did you mean timeout?",
        ),
        ("\nrepeats: 0\n", "evalrun.yaml:2: repeats should be greater than or equal to 1"),
        ("agent:\n  url: ${NO_SUCH_URL}/chat\n", "evalrun.yaml:2: the environment variable NO_SUCH_URL is not set"),
        ("agent:\n  url: localhost:3000\n", "evalrun.yaml:2: url is not an HTTP URL"),
        ("agent:\n  request: {text: {{userMessage}}}\n", "evalrun.yaml:2: a key here has no value"),
    ],
)
def test_a_bad_config_is_named_with_its_line(project, text, message):
    project.write("evalrun.yaml", text)
    assert message in project.evalrun("run", expect=2).words


def test_variables_come_from_the_environment_then_dotenv_then_the_default(project, server):
    headers = {"A": "${FIRST}", "B": "${SECOND}", "C": "${THIRD:-three}", "D": "$${FOURTH}"}
    project.configure(agent={"headers": headers})
    project.write(".env", "\ufeffSECOND=two\r\nFIRST=loses\r\n")
    project.evalrun("run", expect=0, env={"FIRST": "one"}, cwd="cases")
    assert [server.agent_requests[0].headers[name] for name in "abcd"] == ["one", "two", "three", "${FOURTH}"]


def test_commands_that_call_nothing_need_no_variables(project, server):
    project.configure(agent={"url": "${STAGING}/agent"})
    project.evalrun("run", expect=0, env={"STAGING": server.url})
    project.evalrun("baseline", "save", expect=0)
    project.evalrun("diff", expect=0)
    assert "STAGING is not set" in project.evalrun("validate", expect=0).words


def test_flags_are_enough_without_a_config(project, server):
    (project.root / "evalrun.yaml").unlink()
    project.cases(case("a", rubric=None, checks=[{"contains": "Hello"}]))
    assert "evalrun init" in project.evalrun("run", expect=2).words
    project.save_baseline("--agent-url", f"{server.url}/agent")
    project.evalrun("diff", expect=0)


def test_a_variant_is_laid_over_the_agent(project, server):
    project.configure(
        agent={"headers": {"A": "1"}}, agents={"b": {"url": f"{server.url}/agent-b", "headers": {"B": "2"}}}
    )
    project.evalrun("run", "--agent", "b", expect=0)
    request = server.agent_requests[0]
    assert (request.path, request.headers["a"], request.headers["b"]) == ("/agent-b", "1", "2")
    assert "Did you mean b?" in project.evalrun("run", "--agent", "B", expect=2).words


def test_a_dry_run_counts_the_calls_that_a_run_makes(project, server):
    turns = [{"userMessage": "one"}, {"userMessage": "two"}]
    project.cases(
        case("a"), case("b", input=None, turns=turns), case("c", rubric=None, checks=[{"contains": "H"}], repeats=5)
    )
    counted = project.evalrun("run", "--dry-run", "--json", expect=0).json
    assert not server.requests
    assert not (project.root / ".evalrun").exists()
    project.evalrun("run", expect=0)
    assert (counted["agentCalls"], counted["judgeCalls"]) == (len(server.agent_requests), len(server.judge_requests))


AGENT = """
import json, sys, time
from http.server import BaseHTTPRequestHandler, HTTPServer
class Agent(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"Started for you")
time.sleep(0.3)
HTTPServer(("127.0.0.1", int(sys.argv[1])), Agent).serve_forever()
"""


def test_the_agent_is_started_awaited_and_stopped(project):
    port = free_port()
    project.write("agent.py", AGENT)
    project.configure(agent={"url": f"http://127.0.0.1:{port}", "start": f"{sys.executable} agent.py {port} & wait"})
    project.cases(case("a", checks=[{"equals": "Started for you"}]))
    project.evalrun("run", expect=0)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_an_agent_that_fails_to_start_is_an_outage_with_its_last_words(project):
    project.configure(agent={"url": f"http://127.0.0.1:{free_port()}", "start": "echo no database; exit 7"})
    words = project.evalrun("run", expect=3).words
    assert "exited with 7" in words
    assert "no database" in words


def test_an_old_agent_on_the_port_is_not_mistaken_for_the_new_one(project, server):
    project.configure(agent={"start": "sleep 5"})
    assert "already listens" in project.evalrun("run", expect=2).words
    assert not server.requests


def test_the_schemas_accept_the_example_and_refuse_a_misspelling(project):
    project.evalrun("schema", "out", expect=0)
    schemas = {name: json.loads(project.read(f"out/{name}.schema.json")) for name in ("config", "cases")}
    files = [("config", REPOSITORY / "evalrun.yaml"), *(("cases", f) for f in (REPOSITORY / "cases").rglob("*.yaml"))]
    for name, file in files:
        jsonschema.validate(typed(parse_yaml(file.read_text(encoding="utf-8"), file)), schemas[name])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(case("a", checks=[{"containz": "x"}]), schemas["cases"])


def test_a_variant_that_is_reached_another_way_is_the_one_tested(project, server):
    variants = {"local": {"command": "echo casino"}, "mini": {"model": "mini", "baseUrl": f"{server.url}/v1"}}
    project.configure(agents=variants)
    project.cases(case("a", rubric=None, checks=[{"notContains": "casino"}]))
    project.evalrun("run", "--agent", "local", expect=1)
    project.evalrun("run", "--agent", "mini", expect=0)
    assert {request.json.get("model") for request in server.requests} == {"mini"}
    project.configure(agents={"mini": {"model": "mini"}})
    assert "only names a model" in project.evalrun("run", "--agent", "mini", expect=2).words
    project.configure(agent={"command": "echo"})
    assert "only one of url" in project.evalrun("run", expect=2).words
