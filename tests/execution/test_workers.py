"""The shutdown and the threads of worker processes."""

import os
import re
import sys
from contextlib import closing

import pytest
import torch
from support import QUICK, run, sedlab

from sed.execution.executors import LocalPool
from sed.parallel import get_cpu_count
from sed.tasks.folds import train_epoch
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec, TrainingState


def test_an_error_ends_workers_that_are_sending_a_result(tmp_path):
    (script := tmp_path / "stop.py").write_text("""
import faulthandler, time
from contextlib import suppress
from sed.parallel import open_process_pool

if __name__ == "__main__":
    faulthandler.dump_traceback_later(30, exit=True)
    for _ in range(3):
        with suppress(KeyError), open_process_pool(2) as pool:
            first, *_ = [pool.submit(bytes, 50_000_000) for _ in range(8)]
            first.result(), time.sleep(0.02)
            raise KeyError
    print("ended")
""")
    assert run(sys.executable, script).stdout == "ended\n"


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch has another OpenMP than GNU's")
def test_idle_openmp_threads_spin_only_briefly(prepared, tmp_path):
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name} | {"OMP_DISPLAY_ENV": "verbose"}
    stderr = sedlab("train", prepared, "--folds", 3, "--refit", "false", *QUICK, cwd=tmp_path, env=env).stderr
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\w+)'", stderr)) == {"1000"}


def test_a_training_takes_no_more_threads_than_the_user_allows(prepared, monkeypatch):
    spec = TrainingSpec(load_recipe("auditory", {"lstm_cells": 8}), prepared, "block")
    with closing(LocalPool(["cpu"], job_count=1)) as pool:
        for requested, expected in [("1", 1), ("", get_cpu_count()), ("9999", get_cpu_count())]:
            monkeypatch.setenv("OMP_NUM_THREADS", requested)
            pool.get_result(pool.submit(train_epoch, spec, TrainingState(3, 2), job_count=1))
            assert pool._get_executor(0).submit(torch.get_num_threads).result() == expected


def test_workers_that_exit_with_pending_calls_print_no_traceback(tmp_path):
    (script := tmp_path / "stop.py").write_text("""
import multiprocessing, time
from sed.parallel import open_process_pool

if __name__ == "__main__":
    with open_process_pool(1) as pool:
        results = pool.map(time.sleep, [0] + [30] * 20, buffersize=20)
        next(results), results.close()
        multiprocessing.active_children()[0].kill()
        time.sleep(0.5)
""")
    assert run(sys.executable, script).stderr == ""


@pytest.mark.skipif(sys.platform != "linux", reason="needs SIGSTOP")
@pytest.mark.parametrize("worker_count", [1, 2])
def test_a_worker_that_is_killed_while_sending_a_result_breaks_the_pool(worker_count):
    """The parent is stopped, so the worker blocks with its result half sent."""
    script = f"""
import os, subprocess
from sed.parallel import open_process_pool

with open_process_pool({worker_count}) as pool:
    worker_id = pool.submit(os.getpid).result()
    future = pool.submit(eval, "__import__('time').sleep(0.3) or bytes(50_000_000)")
    pool.submit(os.getpid)
    subprocess.run(f"sleep 0.1; kill -STOP $PPID; sleep 1; kill -9 {{worker_id}}; kill -CONT $PPID", shell=True)
    print(type(future.exception(20)).__name__, flush=True)
"""
    assert run(sys.executable, "-c", script).stdout == "BrokenProcessPool\n"
