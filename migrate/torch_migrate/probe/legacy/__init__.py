"""The old meanings of torch and of Python, for the user's code only."""
