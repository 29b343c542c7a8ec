"""Source text in, findings and edits out. Nothing here does I/O or imports torch."""
