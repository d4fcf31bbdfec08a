"""Runs a case's deterministic checks against a transcript."""

from evalrun.grading.checks.checker import Checker

__all__ = ["Checker"]
