"""The old behaviours, by subject. Each is one function, registered with the release that ended it."""
