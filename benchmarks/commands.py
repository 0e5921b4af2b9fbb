"""Every command that no other benchmark times, the API, `mlflow run` and a classifier's server: small and large inputs.

It needs the `resnet` of benchmarks/classifiers.py.
"""

import base64
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import requests
import soundfile
import soxr
from common import DATA, ENVIRONMENT, OUTPUT, PROJECT, print_title, time_fastest, time_program
from laptop import copy_sounds

import sed

sys.path.append(str(PROJECT / "tests"))
from support import run_server

RESNET, DESED = OUTPUT / "classifiers" / "resnet-logmel60.sed", DATA / "metrics" / "desed"
CLIPS = sorted((DATA / "esc50" / "audio").iterdir())


def report(title: str, *command: object) -> None:
    seconds, megabytes, *_ = time_program(Path(), *command)
    print(f"{title:52} {seconds:6.1f} s {megabytes:5.0f} MB", flush=True)


def time_commands() -> None:
    copy_sounds(Path(), 12)
    with soundfile.SoundFile("long.flac", "w", 48000, 2) as file:
        for clip in CLIPS[:350]:
            file.write(np.outer(soxr.resample(soundfile.read(clip)[0], 16000, 48000), [0.4, 0.3]))
    for size, data in (("60 clips", "sounds"), ("1,038 clips", DATA / "bank")):
        report(f"check, {size}", "sedlab", "check", data)
        report(f"render 100 scenes, {size}", "sedlab", "render", data, "--output", f"scenes {size}")
        report(f"prepare, {size}", "sedlab", "prepare", data, "--output", "set.h5")
        report(f"train on that set, {size}", "sedlab", "train", "set.h5", "--name", "own", "--output", "own.sed")
        report(f"evaluate on that set, {size}", "sedlab", "evaluate", "set.h5", "--model", "own.sed")
    for size, data in (("60 clips", "sounds"), ("2,000 clips", DATA / "esc50")):
        report(f"train --recipe gmm, {size}", "sedlab", "train", data, "--recipe", "gmm")
    through = "mlflow", "run", PROJECT, "-e", "train", "--env-manager", "local"
    report("the same through mlflow run, 60 clips", *through, "-P", "data=sounds", "-P", "recipe=gmm")
    report("evaluate resnet, 2,000 clips", "sedlab", "evaluate", DATA / "esc50", "--model", RESNET)
    for size, audio in (("5 s", CLIPS[0]), ("29 minutes of 48 kHz stereo", "long.flac")):
        report(f"classify, {size}", "sedlab", "classify", audio, "--model", RESNET)
        report(f"detect --plot, {size}", "sedlab", "detect", audio, "--plot", "plot.png")
    report("detect with a registered model, 5 s", "sedlab", "detect", CLIPS[0], "--model", "models:/own-instant/1")
    report("score, 1,168 recordings", "sedlab", "score", DESED / "validation.tsv", DESED / "predictions0.5.csv")
    report("promote", "sedlab", "promote", "own-instant")
    report("export --format mlflow", "sedlab", "export", RESNET, "--format", "mlflow", "--output", "served")


def time_interfaces() -> None:
    samples = soundfile.read(CLIPS[1], dtype="float32")[0]
    classifier, detector = sed.load(RESNET), sed.load("instant")
    for name, call in (("classify", classifier.classify), ("detect", detector.detect)):
        print(f"Python, {name} on an array of 5 s: {1000 * time_fastest(lambda c=call: c(samples, 16000), 20):.1f} ms")
    serving = "mlflow", "models", "serve", "-m", "served", "--env-manager", "local"
    with run_server(*serving, cwd=".", env=ENVIRONMENT) as url, ThreadPoolExecutor(8) as pool:

        def ask(clip: Path) -> float:
            row, started = {"audio": base64.b64encode(clip.read_bytes()).decode()}, time.perf_counter()
            requests.post(f"{url}/invocations", json={"dataframe_records": [row]}).raise_for_status()
            return time.perf_counter() - started

        alone, together = np.median([*map(ask, CLIPS[:100])]), time_fastest(lambda: list(pool.map(ask, CLIPS)), 1)
    print(f"Serving resnet: {1000 * alone:.0f} ms a clip; {len(CLIPS) / together:.0f} clips a second for 8 clients")


if __name__ == "__main__":
    print_title("Commands")
    with TemporaryDirectory() as temporary:
        os.chdir(temporary)
        time_commands()
        time_interfaces()
