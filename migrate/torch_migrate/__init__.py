"""The parts of torch-migrate that touch the world: command line, files, reports and verification."""
