"""The promotion policy on real clips: trainings on growing data, and reseeded trainings on the same data.

Usage: python benchmarks/promotion.py BANK detector|classifier growing|reseeded
"""

import shutil
import sys
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import sed

SMALL_SET = ("alarm", "baby", "dog", "fire", "knock", "piano")
RECIPES = {
    "detector": {
        "seconds": 3,
        "min_hours": 0,
        "scenes_per_master": 2,
        "epochs": 3,
        "batch_size": 8,
        "batch_length": 200,
    }
    | {"conv_channels": 0, "lstm_cells": 32, "learning_rate": 0.01, "synthetic_negatives": False, "bfloat16": False},
    "classifier": {"recipe": "gmm", "components": 4, "rate": 16_000},
}
BAD_SETTINGS = {
    "detector": {"learning_rate": 1e-4},
    "classifier": {"recipe": "dnn", "learning_rate": 1e-5, "epochs": 1},
}


def copy_clips(bank: Path, classes: Sequence[str], clip_count: int) -> None:
    """Copy the first `clip_count` clips of each class, with their onset files, to `sounds`."""
    for label in classes:
        (directory := Path("sounds", label)).mkdir(parents=True, exist_ok=True)
        for clip in sorted(path for path in (bank / label).iterdir() if path.suffix != ".txt")[:clip_count]:
            for path in clip.parent.glob(f"{clip.name}*"):
                shutil.copyfile(path, directory / path.name)


def main(bank: Path, task: str, scenario: str) -> None:
    good = RECIPES[task]
    bad = {key: value for key, value in (good | BAD_SETTINGS[task]).items() if key != "components"}
    # A classifier validates on an eighth of its clips, so showing a gain takes more of them.
    all_classes = sorted(path.name for path in bank.iterdir() if path.is_dir() and path.name != "general")
    classes = all_classes if (task, scenario) == ("classifier", "growing") else SMALL_SET
    growing = [(8, good), (20, bad), (40, good)]
    for clip_count, settings in growing if scenario == "growing" else [(40, good | {"seed": n}) for n in range(20)]:
        copy_clips(bank, classes, clip_count)
        result = sed.train("sounds", name="benchmark", workers=1, **settings)
        print(clip_count, settings.get("seed", ""), result.metrics, result.decision, flush=True)


if __name__ == "__main__":
    bank_path = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as working_directory, chdir(working_directory):
        main(bank_path, *sys.argv[2:])
