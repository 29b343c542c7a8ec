"""The `Variable` wrapper."""
