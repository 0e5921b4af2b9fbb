"""Running a command as an entry point of the MLflow project."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress

import psutil

from sed.cli import main

UNSET = "auto"  # MLproject has no way to omit a parameter


def _attach_to_caller() -> None:
    """Change to the working directory of `mlflow run`, and terminate this process when that one ends.

    `mlflow run` starts an entry point in the project's directory, which may be a temporary clone, and leaves it
    running if it is killed.
    """
    if run_id := os.environ.get("MLFLOW_RUN_ID"):
        with suppress(psutil.Error):
            for parent in psutil.Process().parents():
                if parent.environ().get("MLFLOW_RUN_ID") != run_id:
                    os.chdir(parent.cwd())
                    threading.Thread(target=_terminate_after, args=[parent], daemon=True).start()
                    return


def _terminate_after(caller: psutil.Process) -> None:
    with suppress(psutil.Error):
        while caller.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)


def run(command: str) -> None:
    """Run `command` with DATA and pairs of option and value, as `mlflow run` passes them."""
    _attach_to_caller()
    data, options = sys.argv[1:2], sys.argv[2:]
    if len(options) % 2 == 0:
        pairs = zip(options[::2], options[1::2], strict=True)
        options = [f"{name.replace('_', '-')}={value}" for name, value in pairs if value != UNSET]
    main([command, *data, *options])
