"""CPU time and peak memory of each report of a saved run: python -m tests.bench.renderers [CASES ...]

Each case has one sample, a baseline, a check and an answer of 120 words. One case in ten is graded, and fails.
The figures are those of the whole command, with start-up, reading the run and the gate.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.project import EVALRUN, Project, case
from tests.support.server import Server

COMMANDS = (
    "report",
    "diff",
    "report --json",
    *(f"report --{name} out" for name in ("markdown", "junit", "csv", "html")),
    "compare main latest",
    "history --html out",
)


def prepare(project, cases):
    def run(score, expect):
        project.server.agent = lambda _: {"response": f"score={score} " + "trail socks " * 60}
        project.evalrun("run", "--repeats", 1, "--max-repeats", 1, expect=expect, timeout=3600)
        project.server.requests.clear()

    checks = [{"contains": "socks"}]
    project.cases(*(case(f"c{n}", checks=checks, rubric=None if n % 10 else "basic-v1") for n in range(cases)))
    run(9, expect=0)
    for label in ("1.0", "1.1"):
        project.evalrun("baseline", "save", "--label", label, expect=0)
    run(2, expect=1)


def measure(project, command):
    # A child's peak memory starts from its parent's, so a small process stands in between.
    launcher = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); assert code < 2; "
        "print(f'{used.ru_utime + used.ru_stime:6.2f} s {used.ru_maxrss / 1024:5.0f} MB')"
    )
    words = [sys.executable, "-c", launcher, EVALRUN, *command.split()]
    return subprocess.check_output(words, cwd=project.root, env=project.env, text=True).rstrip()


if __name__ == "__main__":
    for cases in map(int, sys.argv[1:] or (5_000, 20_000)):
        with TemporaryDirectory() as folder:
            project = Project(Path(folder), Server())
            prepare(project, cases)
            project.server.close()
            for command in COMMANDS:
                print(f"{cases:6,} cases  {command:22}{measure(project, command)}", flush=True)
