"""Tells you, before a merge, whether a change made your LLM agent worse."""

__version__ = "0.1.0"
