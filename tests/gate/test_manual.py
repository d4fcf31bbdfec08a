"""The examples of docs/gate.md."""

import re

from ruamel.yaml import YAML

from evalrun.core.config.gate import GatePolicy
from tests.support.project import REPOSITORY

SETTINGS, CASES = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/gate.md").read_text(encoding="utf-8"), re.DOTALL)


def test_the_settings_are_all_there_with_their_defaults():
    assert YAML(typ="safe").load(SETTINGS)["gate"] == GatePolicy().model_dump(mode="json", by_alias=True)


def test_the_case_file_runs(project, server):
    project.write("cases/living.yaml", CASES)
    assert "remove its expectedFailure" in project.evalrun("run", expect=0).words
    assert len(server.agent_requests) == 10
