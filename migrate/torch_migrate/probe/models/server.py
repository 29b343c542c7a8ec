"""A process that imports torch once, and forks for every run that it is sent on stdin.

It answers each request with two lines: the id of the new process, and then its exit status.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import sys
import tempfile
from typing import Any, Dict

import torch

_PROBE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def run(request: Dict[str, Any]) -> int:
    os.setsid()
    os.chdir(request["cwd"])
    os.environ.update(request["environment"])
    tempfile.tempdir = None
    output = os.open(request["output"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    torch.set_num_threads(1)
    sys.dont_write_bytecode = True
    atexit._clear()
    runpy.run_path(os.path.join(_PROBE, "boot", "sitecustomize.py"))
    try:
        importlib.import_module("torch_migrate_probe.models.main").main(request["task"])
    except BaseException:
        sys.excepthook(*sys.exc_info())
        return 1
    finally:
        atexit._run_exitfuncs()
        sys.stdout.flush()
    return 0


def serve() -> None:
    del sys.path[0]  # this folder, whose modules would hide the user's
    if hasattr(gc, "freeze"):
        gc.freeze()
    print("ready", torch.version.cuda, flush=True)
    for line in sys.stdin:
        child = os.fork()
        if not child:
            status = 70
            try:
                status = run(json.loads(line))
            finally:
                os._exit(status)
        print(child, flush=True)
        status = os.waitpid(child, 0)[1]
        print(-os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status), flush=True)


if __name__ == "__main__":
    serve()
