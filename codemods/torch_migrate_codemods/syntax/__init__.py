"""Parsing, including the Python 2 and `async=` that today's parser rejects."""
