"""What the benchmarks share."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SEDLAB_TEST_DATA") or PROJECT.parent / "shared" / "data").resolve()
OUTPUT = PROJECT / "benchmarks" / "output"
# The standard benchmark's head and scenes.
SCENES = {
    "hrir": DATA / "hrir" / "KEMAR_HRTFs_lfcorr.sofa",
    "scenes": DATA / "thesis" / "scenes_train.csv",
    "test_scenes": DATA / "thesis" / "scenes_test.csv",
}
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


def print_title(title: str) -> None:
    print(f"{title} ({platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()})", flush=True)


def time_fastest(work: Callable[[], object], repeats: int = 3) -> float:
    """Seconds of the quickest of some runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


class Finished(NamedTuple):
    """`megabytes` are those of the largest process."""

    seconds: float
    megabytes: float
    output: str
    cpu_seconds: float


def time_program(directory: Path, *command: object) -> Finished:
    """Run a whole program in `directory`, which also holds sedlab's cache."""
    env, started = ENVIRONMENT | {"SEDLAB_CACHE": "cache"}, time.perf_counter()
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        process = subprocess.Popen([*map(str, command)], cwd=directory, env=env, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0), errors.seek(0)
        assert not status, errors.read()
        return Finished(seconds, usage.ru_maxrss / 1000, output.read(), usage.ru_utime + usage.ru_stime)


def load_bank_clips() -> list:
    """Return the clips of the bank at 16 kHz."""
    from sed.datasets.loading import load_dataset
    from sed.synthesis.clips import create_clips

    bank = load_dataset(DATA / "bank", task="detection")
    return create_clips(bank.recordings, bank.classes, 16_000)
