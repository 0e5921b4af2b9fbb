"""Classifiers on ESC-50's five folds, through the commands. Models are kept, and a stopped run goes on.

python benchmarks/classifiers.py [NAME...]   train those named, or all, then fuse and compare all that there are
"""

import os
import subprocess
import sys

from common import DATA, ENVIRONMENT, OUTPUT, print_title

DIRECTORY = OUTPUT / "classifiers"
NAMES = [
    *("gmm-mfcc", "gmm-logmel60", "ivector-mfcc", "dnn-mfcc", "dnn-logmel200", "dnn-smile983", "dnn-smile6k"),
    *("gru-logmel60", "cnn-logmel60", "resnet-logmel60"),
]


def run_sedlab(*arguments: object) -> float:
    """Returns the processor seconds."""
    before = sum(os.times()[2:4])
    subprocess.run(["sedlab", *map(str, arguments)], cwd=DIRECTORY, env=ENVIRONMENT, check=True)
    return sum(os.times()[2:4]) - before


def train(name: str) -> None:
    """Only the folds' models are needed for the metrics, so none is refitted."""
    recipe, features = name.split("-")
    options = "--recipe", recipe, "--features", features, "--refit", "false", "--output", f"{name}.sed"
    print(f"{name}: {run_sedlab('train', DATA / 'esc50', *options) / 60:.1f} minutes of a core", flush=True)


def compare() -> None:
    members = ",".join(f"{name}.sed" for name in NAMES if (DIRECTORY / f"{name}.sed").exists())
    for name, vote in (("fusion", "false"), ("vote", "true")):
        options = "--recipe", "fusion", "--members", members, "--vote", vote, "--output", f"{name}.sed"
        run_sedlab("train", DATA / "esc50", *options)
    run_sedlab("evaluate", DATA / "esc50", "--model", f"{members},fusion.sed,vote.sed", "--output", "report")


if __name__ == "__main__":
    print_title("Classifiers on ESC-50")
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or NAMES:
        if not (DIRECTORY / f"{name}.sed").exists():
            train(name)
    compare()
