"""A process that imports torch once and forks for every run that it is sent on stdin. It answers with the status."""

import atexit
import gc
import json
import os
import runpy
import sys

import torch
import torch._dynamo  # an optimizer would import it


def run(request):
    os.chdir(request["cwd"])
    os.environ.update(request["environment"])
    output = os.open(request["output"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    torch.set_num_threads(1)
    atexit._clear()
    sys.argv = request["argv"]
    sys.dont_write_bytecode = True
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    runpy.run_path(os.path.join(request["environment"]["PYTHONPATH"].split(os.pathsep)[0], "sitecustomize.py"))
    sys.modules["torch_migrate_probe.origin"]._LIBRARIES += (__file__,)  # these frames are not the program's
    sys.modules["torch_migrate_probe.origin"].is_users.cache_clear()
    script = os.path.abspath(sys.argv[0])
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = script
    status = 0
    try:
        exec(runpy.compile(None, script, "exec"), vars(main))
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
    except Exception:
        sys.excepthook(*sys.exc_info())
        status = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)


def serve():
    gc.freeze()
    for line in sys.stdin:
        child = os.fork()
        if not child:
            try:
                run(json.loads(line))
            finally:
                os._exit(99)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


serve()
