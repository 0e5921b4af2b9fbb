"""Train on nips4b/train, and score `detect`'s output.

python benchmarks/recordings.py dev|test strong|tags [OPTION...]      the options go to `sedlab train`

`dev` scores the test folds of train/, on which no model trains. `test` scores nips4b/test, for final figures only.
With `tags`, training gets each recording's classes without their times.
"""

import csv
import shutil
import sys
from collections import defaultdict

from common import DATA, OUTPUT, print_title, time_program

from sed.api.scoring import score
from sed.datasets.loading import load_dataset

TRAIN, SEDLAB = DATA / "nips4b" / "train", (sys.executable, "-m", "sed")


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t"))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(rows)


def write_tagged_copy(directory):
    shutil.copytree(TRAIN, directory, ignore=shutil.ignore_patterns("*.tsv"), dirs_exist_ok=True)
    directory.chmod(0o755)
    tags = defaultdict(set)
    for filename, _, _, label in read_rows(TRAIN / "events.tsv")[1:]:
        tags[filename] |= {label} - {""}
    rows = ([filename, ",".join(sorted(labels))] for filename, labels in tags.items())
    write_rows(directory / "tags.tsv", [["filename", "event_labels"], *rows])
    return directory


if __name__ == "__main__":
    split, supervision, *options = sys.argv[1:]
    print_title(f"nips4b, {split}, {supervision} labels: {' '.join(options)}")
    (directory := OUTPUT / "recordings").mkdir(parents=True, exist_ok=True)
    data = write_tagged_copy(directory / "tagged") if supervision == "tags" else TRAIN
    training = time_program(directory, *SEDLAB, "train", data, "--output", "model.sed", *options)
    reference, audio = DATA / "nips4b" / "test" / "events.tsv", [DATA / "nips4b" / "test"]
    if split == "dev":
        dataset = load_dataset(data, task="detection")
        audio = [item.path for item in dataset.recordings if item.fold in dataset.test_folds]
        names = {"filename", *(path.name for path in audio)}
        write_rows(reference := directory / "dev.tsv", [r for r in read_rows(TRAIN / "events.tsv") if r[0] in names])
    time_program(directory, *SEDLAB, "detect", *audio, "--model", "model.sed", "--output", "found.tsv", "--overwrite")
    metrics = score(reference, directory / "found.tsv").metrics
    print(f"Trained in {training.seconds:.0f} s, with {training.cpu_seconds:.0f} s of processor time")
    print(*(f"{name} {metrics[name]:.3f}" for name in ("event_f1", "event_precision", "event_recall", "segment_f1")))
