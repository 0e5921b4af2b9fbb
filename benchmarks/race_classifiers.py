"""`resnet` beside OpenSoundscape, both from scratch on the same ESC-50 clips: time to equal accuracy, and inference.

OpenSoundscape needs an environment of its own:

python -m venv peer && peer/bin/pip install opensoundscape onnx onnxruntime onnxscript
python benchmarks/race_classifiers.py peer/bin/python [training] [inference]    on as many folds as there are cores
python benchmarks/race_classifiers.py peer/bin/python tune                      its settings, on fold 1's inner clips
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

import numpy as np
from common import DATA, PROJECT, print_title, time_program

from sed.api.loading import fetch_classifier
from sed.datasets.loading import load_dataset
from sed.datasets.manifest import Split

DATASET, CORES = load_dataset(DATA / "esc50", task="classification"), sorted(os.sched_getaffinity(0))
BEST = {
    **{"mels": 64, "window": 640, "hop": 320, "overlay": 0, "without": ["random_affine"]},
    **{"batch": 32, "epochs": 12, "rate": 1e-3},
}
OTHERS = [
    {},
    {"without": []},
    {"mels": 128, "window": 1024, "hop": 512},
    {"rate": 3e-3},
    {"rate": 4e-4},
    {"without": ["random_affine", "time_mask", "frequency_mask", "add_noise"]},
    {"overlay": 0.5, "rate": 2e-3},
    {"batch": 16},
]
FOLDS = list(DATASET.splits)[: len(CORES)]
THEIR_EPOCHS, OUR_EPOCHS = (12, 36), (8, 11, 15, 20, 28, 40, 60)


def list_clips(fold: int, role: int) -> dict[str, str]:
    return {
        str(clip.path): clip.label
        for clip, value in zip(DATASET.recordings, DATASET.splits[fold], strict=True)
        if value == role
    }


def run_peer(core: int | None, directory: Path, step: str, fold: int, **changes: object) -> tuple[float, dict]:
    job = {
        name: list_clips(fold, role)
        for name, role in (("train", Split.TRAIN), ("inner", Split.VALIDATION), ("held", Split.TEST))
    }
    job |= {"classes": list(DATASET.classes), "settings": BEST, "loaders": 0, "threads": 1}
    directory.mkdir(exist_ok=True)
    (directory / "job.json").write_text(json.dumps(job | changes))
    script = PROJECT / "benchmarks" / "peers" / "classify.py"
    pinned = [] if core is None else ["taskset", "-c", CORES[core % len(CORES)]]
    command = *pinned, "env", "WANDB_MODE=disabled", Path(sys.argv[1]).absolute(), script, step, "job.json"
    seconds, _, output, _ = time_program(directory, *command)
    return seconds, json.loads(output.splitlines()[-1])


def tune(directory: Path) -> None:
    free: SimpleQueue[int] = SimpleQueue()
    list(map(free.put, range(len(CORES))))

    def run_trial(number: int) -> None:
        seconds, found = run_peer(
            core := free.get(), directory / str(number), "train", 1, held={}, settings=BEST | OTHERS[number]
        )
        free.put(core)
        print(f"{found['inner']:.1%} in {seconds:.0f} s: {OTHERS[number]}", flush=True)

    with ThreadPoolExecutor(len(CORES)) as pool:
        list(pool.map(run_trial, range(len(OTHERS))))


def time_peer_training(directory: Path, epochs: int) -> tuple[float, float]:
    """Seconds and held-out accuracy. A fold on each core is the quickest way to train several."""
    settings = BEST | {"epochs": epochs}
    with ThreadPoolExecutor(len(FOLDS)) as pool:
        results = [
            *pool.map(lambda fold: run_peer(fold, directory / str(fold), "train", fold, settings=settings), FOLDS)
        ]
    return max(seconds for seconds, _ in results), np.mean([found["held"] for _, found in results])


def time_sedlab_training(directory: Path, epochs: int) -> tuple[float, float]:
    """The whole command, with an empty cache and a new store."""
    (value := directory / f"sedlab{epochs}").mkdir()
    options = "--recipe", "resnet", "--epochs", epochs, "--folds", ",".join(map(str, FOLDS)), "--refit", "false"
    seconds = time_program(
        value, "sedlab", "train", DATA / "esc50", *options, "--output", directory / "own.sed"
    ).seconds
    return seconds, fetch_classifier(directory / "own.sed").info.provenance["val_accuracy"]


def training(directory: Path) -> None:
    epoch_counts, sedlab_result, accuracy = iter(OUR_EPOCHS), 0.0, 0.0
    for epochs in THEIR_EPOCHS:
        peer_result, target_accuracy = time_peer_training(directory, epochs)
        print(f"OpenSoundscape, {epochs} epochs: {target_accuracy:.1%} in {peer_result:.0f} s", flush=True)
        while accuracy < target_accuracy and (value := next(epoch_counts, 0)):
            sedlab_result, accuracy = time_sedlab_training(directory, value)
            print(f"  sedlab, {value} epochs: {accuracy:.1%} in {sedlab_result:.0f} s", flush=True)
        print(
            f"  {peer_result / sedlab_result:.1f}x as soon" if accuracy >= target_accuracy else "  not reached",
            flush=True,
        )


def inference(directory: Path) -> None:
    """OpenSoundscape gets the quickest of PyTorch in bfloat16 and ONNX Runtime, with and without loader processes."""
    every, peer_result = {str(clip.path): clip.label for clip in DATASET.recordings}, directory / str(FOLDS[0])
    time_peer_training(directory, 1)  # the weights do not change the time
    time_sedlab_training(directory, 1)
    run_peer(None, peer_result, "export", 1)
    own_times = []
    for count in (1, len(every)):
        chosen, times = dict(list(every.items())[:count]), []
        for onnx, loaders, threads in product((False, True), (0, len(CORES)), {1, len(CORES)}):
            if not onnx or threads > 1:  # its ONNX sessions take every core
                way = {"onnx": onnx, "loaders": loaders, "threads": threads}
                seconds, found = run_peer(None, peer_result, "predict", 1, held=chosen, **way)
                times.append((seconds, found["inside"], way))
        sedlab_result = min(
            time_program(directory, "sedlab", "classify", *chosen, "--model", "own.sed").seconds for _ in range(2)
        )
        (whole, _, way), inside = min(times), min(value[1] for value in times)
        print(
            f"{count} clips, whole programs: {sedlab_result:.2f} s against {whole:.2f} s, "
            f"{whole / sedlab_result:.1f}x; OpenSoundscape with {way}"
        )
        print(
            f"  the peer without its start: {inside:.2f} s, {inside / sedlab_result:.2f}x sedlab's whole command",
            flush=True,
        )
        own_times.append(sedlab_result)
    loaded = own_times[-1] - own_times[0]
    print(f"  sedlab less the command on one clip: {loaded:.2f} s, {inside / loaded:.2f}x")


if __name__ == "__main__":
    print_title("Classifiers, against OpenSoundscape")
    for step in sys.argv[2:] or ("training", "inference"):
        with TemporaryDirectory() as temporary:
            {"tune": tune, "training": training, "inference": inference}[step](Path(temporary))
