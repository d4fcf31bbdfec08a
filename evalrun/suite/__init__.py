"""Turns the files that people write into config, cases and rubrics."""
