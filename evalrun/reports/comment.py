"""The pull-request comment: the Markdown report, under a hidden marker and over a line on where it came from."""

from dataclasses import dataclass
from urllib.parse import quote

from evalrun.reports.markdown import render_markdown
from evalrun.reports.report import Report

# GitHub counts characters. Counting bytes errs on the safe side.
COMMENT_BYTES = 65_536
NO_VERDICT = "## evalrun: no verdict\n\nThe run ended before it reached a verdict. The job's log says why.\n"


@dataclass(frozen=True)
class Origin:
    """Which job wrote a comment, and about what."""

    key: str
    workflow: str = ""
    commit: str = ""
    log_url: str = ""
    artifact_url: str = ""

    @property
    def marker(self) -> str:
        return f"<!-- evalrun:{quote(self.workflow, safe='')}:{quote(self.key, safe='')} -->"


def render_comment(report: Report | None, origin: Origin) -> str:
    """What follows the marker. With no report it says so, lest an earlier green comment stand for this commit."""
    header = f"\n<sub>{_code(origin.key)}{f' at {origin.commit[:7]}' if origin.commit else ''}</sub>\n\n"
    links = {"Job log and summary": origin.log_url, "HTML report and run": origin.artifact_url}
    footer = "\n\n" + " · ".join(f"[{name}]({quote(url, safe=':/?&=%#')})" for name, url in links.items() if url)
    room = COMMENT_BYTES - len((origin.marker + header + footer).encode())
    body = render_markdown(report, limit=room, for_comment=True) if report else NO_VERDICT
    return (header + body.rstrip() + footer).rstrip()


def _code(text: str) -> str:
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
