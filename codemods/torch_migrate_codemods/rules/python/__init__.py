"""Code that today's Python rejects or reads differently."""
