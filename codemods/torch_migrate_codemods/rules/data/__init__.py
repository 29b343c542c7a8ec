"""The `.data` attribute."""
