"""Make `--apply` one step. A half-migrated project looks newer than it is, so no run may read one.

A lock keeps other runs out. While files are replaced, a journal holds their originals, so that the next run can take
back what a killed one wrote.
"""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping

from torch_migrate.errors import UsageError
from torch_migrate.project.atomic_write import uninterrupted, write
from torch_migrate.project.sources import FileError, Source
from torch_migrate.project.workspace import Workspace
from torch_migrate.text import shown

_NAME = ".torch-migrate-journal.json.gz"


@contextlib.contextmanager
def locked(workspaces: Iterable[Workspace]) -> Iterator[None]:
    """Wait until no other `--apply` works on these projects, and keep it so. Windows cannot lock a folder."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            for folder in sorted({workspace.home for workspace in workspaces}):
                with contextlib.suppress(OSError):  # Not every network file system has locks.
                    descriptor = os.open(folder, os.O_RDONLY)
                    stack.callback(os.close, descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def journalled(workspace: Workspace, texts: Mapping[Source, str]) -> Iterator[None]:
    """Keep the originals of the files that get these texts, until the block has ended without an exception."""
    if len(texts) < 2:
        yield
        return
    import gzip
    import json
    import zlib

    entries = {}
    for source, text in texts.items():
        name = workspace.name(source.path)
        with contextlib.suppress(FileError):  # Writing the file fails in the same way, and reports it.
            entries[name] = {"old": source.data.decode("latin-1"), "new": zlib.crc32(source.encode(text))}
    with uninterrupted():
        with _stopping_the_run():
            write(workspace.home / _NAME, gzip.compress(json.dumps(entries).encode()))
        yield
        (workspace.home / _NAME).unlink()


def refuse_interrupted(workspace: Workspace) -> None:
    if os.path.exists(workspace.home / _NAME):
        raise UsageError(f"{shown(workspace.home / _NAME)}: an --apply has not finished; run it again")


def roll_back(workspace: Workspace) -> None:
    """Restore the files that an interrupted run wrote, unless they were edited since."""
    path = workspace.home / _NAME
    if not os.path.exists(path):
        return
    import gzip
    import json
    import zlib

    from torch_migrate.project import requirements

    sources = requirements.files(workspace) | workspace.sources
    try:
        entries = json.loads(gzip.decompress(path.read_bytes()))
        originals = {
            source.path: entries[name]["old"].encode("latin-1")
            for name, source in sources.items()
            if name in entries and entries[name]["new"] == zlib.crc32(source.path.read_bytes())
        }
    except (gzip.BadGzipFile, zlib.error, EOFError, ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(f"{shown(path)}: is damaged; restore the files from version control, and delete it") from None
    if unread := [name for name in entries if name not in sources and os.path.exists(workspace.root / name)]:
        raise UsageError(f"{shown(path)}: an interrupted --apply also covered {unread[0]}; run it again as it was")
    with _stopping_the_run():
        for file, data in originals.items():
            write(file, data)
    path.unlink()


@contextlib.contextmanager
def _stopping_the_run() -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise UsageError(f"{shown(error.path)}: {error}") from None
