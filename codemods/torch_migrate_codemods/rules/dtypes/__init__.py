"""Masks that became bool, and integers that became floats."""
