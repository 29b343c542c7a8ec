"""Scalars that became 0-dim tensors, and shapes that changed."""
