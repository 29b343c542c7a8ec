"""Load one class of a project, work out how to call it, and run it for the recorder."""
