"""What a search gains from a second worker, what it spends beside training, and how it scales with its data.

python benchmarks/search.py [workers] [data]
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from common import DATA, ENVIRONMENT, SCENES, print_title, time_fastest

from sed.features.mixture_store import MixtureFeatureStore
from sed.tasks.detection.training import DetectionObjective
from sed.tasks.folds import train_epoch
from sed.tracking.store import create_client
from sed.training.loop import Trainer
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec, TrainingState

OPTIONS = [f"--{name.replace('_', '-')}={value}" for name, value in SCENES.items()]


def run_sedlab(directory: str, *arguments: object, cores: int = 2) -> tuple[float, float, float]:
    """Returns the seconds, the most megabytes held with the workers, and the driver's own processor seconds."""
    started, peak, driver = time.perf_counter(), 0, 0
    process = psutil.Popen(
        ["sedlab", *map(str, arguments)],
        cwd=directory,
        env=ENVIRONMENT | {"SEDLAB_CACHE": f"{directory}/cache"},
        preexec_fn=lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores]),
        stdout=subprocess.DEVNULL,
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(own.memory_info().rss for own in [process, *process.children()]))
            driver = sum(process.cpu_times()[:2])
        time.sleep(0.25)
    assert not process.returncode
    return time.perf_counter() - started, peak / 1e6, driver


def workers(directory: str) -> None:
    run_sedlab(
        directory, "prepare", DATA / "bank", "--output", "set.h5", "--hours", 1.5, "--test-masters", 1, *OPTIONS[:2]
    )
    seconds = {}
    for count in (1, 2):
        stores = "--tracking-uri", f"sqlite:///{directory}/runs{count}.db", "--storage", f"sqlite:///studies{count}.db"
        seconds[count], _, driver = run_sedlab(
            directory, "search", "set.h5", "--trials", 8, "--workers", count, *stores, cores=count
        )
        store = create_client(stores[1])
        runs = store.search_runs([experiment.experiment_id for experiment in store.search_experiments()])
        busy = sum(value for run in runs for key, value in run.data.metrics.items() if key.startswith("seconds_"))
        scores = sorted((key, value) for run in runs for key, value in run.data.metrics.items() if "best_val" in key)
        print(f"{count} workers: {seconds[count]:.0f} s, {busy / count:.0f} s of them training; {scores}")
        print(f"  the driver took {driver:.1f} s of a core, {driver / (driver + busy):.1%}", flush=True)
    print(f"Two workers are {seconds[1] / seconds[2]:.2f}x as fast as one")
    print(f"Making a network and taking up its checkpoint, in each epoch: {1000 * restarting(directory):.0f} ms")


def restarting(directory: str) -> float:
    task = TrainingSpec(load_recipe("default"), Path(directory, "set.h5"), "block")
    state = train_epoch(task, TrainingState(3, 6)).arrays["state"].tobytes()

    def restart() -> None:
        with MixtureFeatureStore(task.data, "train") as data:
            (trainer := Trainer(task.recipe, DetectionObjective(task, data, 3), 6)).restore_state(state)
            trainer.serialize_state()

    return time_fastest(restart)


def data(directory: str) -> None:
    for hours in (5, 50):
        sizes = "--hours", hours, "--min-hours", hours, "--recipe", "auditory", "--epochs", 2, "--labels", "block"
        seconds, peak, _ = run_sedlab(
            directory, "search", DATA / "bank", "--trials", 2, "--folds", 3, "--refit", "false", *sizes, *OPTIONS
        )
        size = max(path.stat().st_size for path in Path(directory, "cache").glob("*.h5")) / 1e9
        print(f"{hours} hours, {size:.1f} GB: {seconds:.0f} s, {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    print_title("Searches")
    for step in sys.argv[1:] or ("workers", "data"):
        with TemporaryDirectory() as temporary:
            {"workers": workers, "data": data}[step](temporary)
