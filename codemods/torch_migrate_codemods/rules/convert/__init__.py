"""Conversions between tensors, numbers and arrays."""
