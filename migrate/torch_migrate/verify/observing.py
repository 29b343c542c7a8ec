"""Read from a trace what the expressions of the original held."""

from pathlib import Path

from torch_migrate.evidence import Sightings
from torch_migrate.verify.traces import Trace


def sightings_in(trace: Trace) -> Sightings:
    """Of a run of the original that had `Trial.observed` set."""
    found = Sightings(trace.reached())
    for event in trace.events("seen"):
        path, line, fingerprint = event["site"]
        found.add(Path(path), line, fingerprint, event["held"])
    return found
