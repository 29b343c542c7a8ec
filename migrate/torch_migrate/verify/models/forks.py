"""Make runs by forking a process that has imported torch, which saves seconds on each."""

import contextlib
import json
import os
import select
import signal
import subprocess
from pathlib import Path

from torch_migrate.errors import UsageError
from torch_migrate.probe.settings import BOOT
from torch_migrate.verify import landlock
from torch_migrate.verify.runs import Runner, default_python

_SERVER = Path(BOOT).with_name("models") / "server.py"


class Server:
    """The process that forks, for one interpreter. It ends when its input does."""

    def __init__(self, python: str, scratch: Path) -> None:
        self.python, self._log, self._is_ready = python, scratch / "server-output", False
        environment = os.environ | {"PYTHONHASHSEED": "0", "TMPDIR": str(scratch), "OMP_NUM_THREADS": "1"}
        with self._log.open("ab") as log, landlock.confinement(scratch) as confine:
            self._process = subprocess.Popen(
                [python, "-u", _SERVER],
                cwd=scratch,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                start_new_session=True,
                preexec_fn=confine,
            )
        self._child: int | None = None

    def run(self, request: dict[str, object], timeout: float | None) -> int | None:
        """The run's exit status, or None if it ran out of time."""
        assert self._process.stdin and self._process.stdout
        while not self._is_ready:
            self._is_ready = self._answer() == b"ready\n"
        with open(self._process.stdin.fileno(), "w", encoding="ascii", closefd=False) as requests:
            print(json.dumps(request), file=requests)
        self._child = int(self._answer())
        has_ended = bool(select.select([self._process.stdout], [], [], timeout)[0])
        self._end_run()
        status = int(self._answer())
        return status if has_ended else None

    def _answer(self) -> bytes:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return line
        cause = self._log.read_text(errors="replace").strip().rpartition("\n")[2] or "it ended"
        raise UsageError(f"--verify-models cannot use {self.python}: {cause}; --python names one that has torch")

    def _end_run(self) -> None:
        child, self._child = self._child, None
        if child:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child, signal.SIGKILL)

    def close(self) -> None:
        self._end_run()
        with self._process:
            self._process.kill()


class ForkingRunner(Runner):
    """Runs programs whose command is a task for `probe/models/main.py`, as JSON."""

    def __init__(self, scratch: Path, timeout: float, pythons: set[str | None]) -> None:
        super().__init__(scratch, timeout)
        self._servers = {python: Server(python or default_python(), scratch) for python in pythons}

    def _execute(self, command: str, python: str | None, cwd: str, environment: dict[str, str]) -> int | None:
        output = str(self.scratch / "output")
        request = {"task": json.loads(command), "cwd": cwd, "environment": environment, "output": output}
        return self._servers[python].run(request, self.timeout)

    def close(self) -> None:
        for server in self._servers.values():
            server.close()
