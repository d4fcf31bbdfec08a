"""Runs, baselines, history and labels on disk."""
