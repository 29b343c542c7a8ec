"""Calls that read as they did, and now do something else."""
