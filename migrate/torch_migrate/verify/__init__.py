"""Run a program before and after a change, compare the traces, and give the verdict."""
