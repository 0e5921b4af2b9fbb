"""The small jobs that users wait for, as whole commands with default options.

python benchmarks/laptop.py [demo] [search] [fine-tuning] [negatives]
"""

import csv
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import DATA, print_title, time_program

import sed

NEW_CLASSES = ("car_horn", "chainsaw", "helicopter", "sneezing", "train")  # of ESC-50, and none is in the bank


def run_sedlab(directory: Path, *arguments: str) -> None:
    print(f"sedlab {' '.join(arguments)}: {time_program(directory, 'sedlab', *arguments).seconds:.0f} s", flush=True)


def copy_sounds(directory: Path, count: int) -> dict[str, list[Path]]:
    """Copy the given number of clips of each class into class directories. Return those of ESC-50's last two folds."""
    with (DATA / "esc50/meta/esc50.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["filename"])
    unseen = {}
    for label in NEW_CLASSES:
        paths = [next((DATA / "esc50").rglob(row["filename"])) for row in rows if row["category"] == label]
        (directory / "sounds" / label).mkdir(parents=True)
        for path in paths[:count]:
            shutil.copy(path, directory / "sounds" / label)
        unseen[label] = paths[-16:]
    return unseen


def demo(directory: Path) -> None:
    run_sedlab(directory, "demo")


def search(directory: Path) -> None:
    copy_sounds(directory, 20)
    run_sedlab(directory, "search", "sounds", "--trials", "4", "--epochs", "3")


def with_negatives(directory: Path) -> None:
    """Forty clips of the bank's fold 1, whatever their class."""
    (directory / "sounds" / "general").mkdir(parents=True)
    for name in np.random.default_rng(0).choice((DATA / "bank/fold1.flist").read_text().split(), 40, replace=False):
        shutil.copy(DATA / "bank" / name, directory / "sounds" / "general")
    fine_tuning(directory)


def fine_tuning(directory: Path) -> None:
    unseen = copy_sounds(directory, 10)
    run_sedlab(directory, "train", "sounds", "--from", "instant", "--output", "own.sed")
    detector = sed.load(directory / "own.sed")
    detections = [
        (label, {event.label for event in detector.detect(path)}) for label in unseen for path in unseen[label]
    ]
    right, wrong = np.mean([(label in found, len(found - {label})) for label, found in detections], axis=0)
    others = [DATA / "bank" / name for name in (DATA / "bank/fold3.flist").read_text().split()]
    false_class_count = np.mean([len({event.label for event in detector.detect(path)}) for path in others])
    print(
        f"  unseen clips: right class in {right:.0%}, {wrong:.2f} wrong a clip; "
        f"{false_class_count:.2f} in a clip of no class"
    )


if __name__ == "__main__":
    print_title("Small jobs")
    jobs = {"demo": demo, "search": search, "fine-tuning": fine_tuning, "negatives": with_negatives}
    for name in sys.argv[1:] or jobs:
        with TemporaryDirectory() as temporary:
            jobs[name](Path(temporary))
