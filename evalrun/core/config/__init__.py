"""The shape of evalrun.yaml."""
