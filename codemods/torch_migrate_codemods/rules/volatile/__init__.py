"""The `volatile` flag."""
