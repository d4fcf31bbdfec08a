"""Finds the trend that was asked for."""

from evalrun.core.errors import InputError
from evalrun.core.text import did_you_mean
from evalrun.core.trend import CaseTrend, Trend, case_trend_of, trend_of
from evalrun.store.history import history_names, read_history
from evalrun.suite.project import Project


def load_trend(project: Project, baseline: str, case: str | None) -> Trend | CaseTrend:
    releases = read_history(project.baselines_dir, baseline)
    if not releases:
        remedy = "Start one with `evalrun baseline save --label 1.0.0`."
        if others := [name for name in history_names(project.baselines_dir) if name != baseline]:
            remedy += f" For --baseline: {did_you_mean(baseline, others, 'baselines with a history')}"
        raise InputError(f"the baseline {baseline} has no history of releases", remedy=remedy)
    if case is None:
        return trend_of(baseline, releases)
    known = sorted({id for release in releases for id in release.cases})
    if case not in known:
        raise InputError(f"no release has the case {case}", remedy=did_you_mean(case, known, "cases"))
    return case_trend_of(baseline, case, releases)
