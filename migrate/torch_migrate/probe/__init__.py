"""What runs inside the user's process: the recorder and the old semantics.

This package imports nothing else of the project, so that a mistake in a rule cannot repeat itself in the reference.
It is loaded by `boot/sitecustomize.py` into any interpreter from Python 3.6 on.
"""
