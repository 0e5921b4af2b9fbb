"""The speed of features, of `prepare`, of loading batches and of the training step."""

import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from common import DATA, ENVIRONMENT, print_title, time_fastest
from plain_features import plain_features
from threadpoolctl import threadpool_limits

import sed
from sed.features.mixture_store import MixtureFeatureStore
from sed.tasks.detection.training import DetectionObjective
from sed.training.loop import Trainer, supports_fast_bfloat16
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec


def time_features() -> None:
    noise = np.random.default_rng(0).standard_normal((16000 * 30, 2), np.float32)
    difference = np.abs(plain_features(noise) - sed.features.extract(noise, 16000, "thesis")).mean()
    plain = time_fastest(lambda: plain_features(noise), 2)
    print(f"Features of 30 s of stereo. Plain SciPy: {30 / plain:.0f}x real time, mean difference {difference:.0e}")
    for name in ("thesis", "auditory", "logmel"):
        fading = noise * (np.arange(len(noise)) < 16000)[:, None]
        loud, silent = (time_fastest(lambda x=x, n=name: sed.features.extract(x, 16000, n), 5) for x in (noise, fading))
        print(f"  {name:9} {30 / loud:5.0f}x real time, {plain / loud:.0f}x SciPy; on silence {30 / silent:.0f}x")


def time_preparation(path: Path) -> None:
    before, started = os.times(), time.perf_counter()
    command = ["sedlab", "prepare", DATA / "bank", "--output", path, "--recipe", "auditory"]
    subprocess.run(command, env=ENVIRONMENT, check=True, stdout=subprocess.DEVNULL)
    seconds, busy = time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])
    print(f"prepare: 11 hours of scenes in {seconds:.0f} s, with {busy / seconds:.2f} cores busy")


def plain_step(cells: int, batch: tuple[np.ndarray, np.ndarray]) -> float:
    """Seconds of a float32 `nn.LSTM` step with none of sedlab's weight drop, masks or weights."""
    inputs, targets = (torch.tensor(part).float().transpose(0, 1).contiguous() for part in batch)
    lstm = torch.nn.LSTM(160, cells, 2)
    mlp = torch.nn.Sequential(torch.nn.Linear(cells, 251), torch.nn.ReLU(), torch.nn.Linear(251, 13))
    optimiser = torch.optim.Adam([*lstm.parameters(), *mlp.parameters()])

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(mlp(lstm(inputs)[0]), targets.clamp(0, 1)).backward()
        optimiser.step()

    return time_fastest(step)


def time_steps(path: Path, title: str, name: str, **settings: int) -> None:
    recipe = load_recipe(name, settings)
    with MixtureFeatureStore(path, "train") as data:
        objective = DetectionObjective(TrainingSpec(recipe, path, "block"), data, 3)
        trainer, (_, batches) = Trainer(recipe, objective, 1), objective.create_batches(np.random.default_rng(0))
        waits, times = [], []
        for _ in range(4 if name == "thesis" else 14):
            started = time.perf_counter()
            batch = next(batches)
            waits.append(time.perf_counter() - started)
            times.append(time_fastest(lambda b=batch: trainer.train_step(b), 1))
        batches.close()
    step, loading = min(times), np.mean(waits[1:])
    plain = f", {plain_step(recipe.lstm_cells, batch) / step:.2f}x the plain loop" if name == "thesis" else ""
    print(f"  {title:22} step {1000 * step:6.1f} ms, waiting for data {loading / step:5.1%} of it{plain}")


if __name__ == "__main__":
    print_title("Training speed")
    with TemporaryDirectory() as directory:
        time_preparation(path := Path(directory, "set.h5"))
        os.sync()
        torch.set_num_threads(1)
        with threadpool_limits(1):
            time_features()
            print(
                f"Steps, one core, {'with' if supports_fast_bfloat16(torch.device('cpu'), 251) else 'without'} bfloat16"
            )
            time_steps(path, "smallest of the space", "auditory", lstm_cells=64, mlp_layers=0)
            time_steps(path, "auditory", "auditory")
            for cells in (251, 582, 744):
                time_steps(path, f"thesis, 2 x {cells}", "thesis", lstm_cells=cells, batch_length=250)
