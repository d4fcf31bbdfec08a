"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[
    Path | None, typer.Option("--config", "-c", help="The config. Default: evalrun.yaml, here or above.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
AgentName = Annotated[str | None, typer.Option("--agent", help="A variant from `agents` in the config.")]
AgentUrl = Annotated[str | None, typer.Option("--agent-url", help="The agent's URL, over the config's.")]
JudgeModel = Annotated[str | None, typer.Option("--judge-model", help="The judge's model, over the config's.")]
Concurrency = Annotated[
    str | None, typer.Option("--concurrency", metavar="N|auto", help="Cap on all requests in flight.")
]
BaselineName = Annotated[
    str | None, typer.Option("--baseline", help="A baseline's name, a file, or a git revision. Default: main.")
]
NoBaseline = Annotated[bool, typer.Option("--no-baseline", help="Let thresholds alone decide.")]

_REPORTS = "Reports"
MarkdownFile = Annotated[Path | None, typer.Option("--markdown", help="Write Markdown.", rich_help_panel=_REPORTS)]
JunitFile = Annotated[Path | None, typer.Option("--junit", help="Write JUnit XML.", rich_help_panel=_REPORTS)]
HtmlFile = Annotated[Path | None, typer.Option("--html", help="Write one offline page.", rich_help_panel=_REPORTS)]
CsvFile = Annotated[Path | None, typer.Option("--csv", help="Write a row for each case.", rich_help_panel=_REPORTS)]

RunName = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's id, folder or variant. Default: the latest.")
]

_BUDGET = "Budget"
MaxCost = Annotated[
    float | None, typer.Option("--max-cost", min=0, help="Stop at this many US dollars.", rich_help_panel=_BUDGET)
]
MaxCalls = Annotated[
    int | None, typer.Option("--max-calls", min=0, help="Stop at this many calls.", rich_help_panel=_BUDGET)
]
