"""Five classes from 12 clips each: recall 10 dB above unseen ambience, and false alarms on that ambience alone.

python benchmarks/few_shot.py CLASS_SET [OPTION...]      the options go to `sedlab train`

The background model is the bundled one without the ambiences of the test. The sets `dev1` and `dev2` were used for
tuning, with other ambiences than `test1` and `test2`.
"""

import csv
import shutil
import sys
from collections import Counter

import numpy as np
import soundfile
from common import DATA, OUTPUT, PROJECT, print_title, time_program

import sed
from sed.audio.activity import compute_active_power
from sed.features.background import BackgroundModel

RATE, SNR_DB, TRAINING_CLIPS, TEST_CLIPS = 16_000, 10, 12, 20
CLASS_SETS = {
    "dev1": ("fsc22", ["Chainsaw", "Frog", "Gunshot", "WolfHowl", "Axe"]),
    "dev2": ("fsc22", ["Rain", "Footsteps", "Generator", "BirdChirping", "WingFlaping"]),
    "test1": ("fsc22", ["Handsaw", "Lion", "Whistling", "Clapping", "Squirrel"]),
    "test2": ("urbansound", ["car_horn", "drilling", "gun_shot", "jackhammer", "street_music"]),
}


def read_audio(path):
    return soundfile.read(path, dtype="float32")[0]


def split_clips(collection, label, rng):
    """Return training and test clips that share no source recording. Training takes as many sources as it may."""
    with (DATA / collection / "sources.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["file"].startswith(f"{label}/")]
    rows = [rows[index] for index in rng.permutation(len(rows))]
    sources = list(dict.fromkeys(row["recording"] for row in rows))
    training_sources, counts = set(sources[: min(TRAINING_CLIPS, len(sources) // 2)]), Counter()
    for row in rows:
        counts[row["recording"]] += 1
        row["rank"] = counts[row["recording"]]
    rows.sort(key=lambda row: row["rank"])
    training = [row for row in rows if row["recording"] in training_sources][:TRAINING_CLIPS]
    return training, [row for row in rows if row["recording"] not in training_sources][:TEST_CLIPS]


def mix(clip, ambience, rng):
    clip = np.pad(clip, RATE)
    background = np.resize(np.roll(ambience, rng.integers(len(ambience))), len(clip))
    return clip / np.sqrt(compute_active_power(clip, RATE)) + background / background.std() * 10 ** (-SNR_DB / 20)


def write_training_data(directory, collection, rows):
    shutil.rmtree(directory, ignore_errors=True)
    for row in rows:
        (directory / row["file"]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(DATA / collection / row["file"], directory / row["file"])
    lines = ["file,recording", *(f"{row['file']},{row['recording']}" for row in rows)]
    (directory / "sources.csv").write_text("\n".join(lines))


if __name__ == "__main__":
    name, options = sys.argv[1], sys.argv[2:]
    print_title(f"Few examples: {name} {' '.join(options)}")
    (collection, labels), rng, directory = CLASS_SETS[name], np.random.default_rng(0), OUTPUT / f"few-shot-{name}"
    splits = {label: split_clips(collection, label, rng) for label in labels}
    write_training_data(directory / "sounds", collection, [row for rows, _ in splits.values() for row in rows])
    paths = sorted((DATA / "ambience").glob("*/*.ogg"))[1 if name.startswith("dev") else 2 :: 3]
    background = BackgroundModel.deserialize((PROJECT / "registry/backgrounds/whisper-base.safetensors").read_bytes())
    (directory / "background.safetensors").write_bytes(
        background.drop_groups([path.stem for path in paths]).serialize()
    )
    options = options or ["--recipe", "transfer", "--background", "background.safetensors"]
    training = time_program(
        directory, sys.executable, "-m", "sed", "train", "sounds", "--output", "model.sed", *options
    )
    print(f"Trained in {training.seconds:.0f} s, with {training.cpu_seconds:.0f} s of processor time")

    detector, ambiences = sed.load(directory / "model.sed"), [read_audio(path) for path in paths]
    found = {}
    for label, (_, rows) in splits.items():
        clips = [mix(read_audio(DATA / collection / r["file"]), ambiences[rng.integers(len(paths))], rng) for r in rows]
        found[label] = [any(event.label == label for event in detector.detect(clip, RATE)) for clip in clips]
    print(f"Found: {np.mean([np.mean(flags) for flags in found.values()]):.0%}", {k: sum(v) for k, v in found.items()})
    for group in ("negative", "unlabelled"):
        members = [(path, audio) for path, audio in zip(paths, ambiences, strict=True) if path.parent.name == group]
        counts = Counter(f"{e.label} in {path.stem}" for path, audio in members for e in detector.detect(audio, RATE))
        hours = sum(len(audio) for _, audio in members) / RATE / 3600
        print(f"{group}: {counts.total() / hours:.0f} false alarms an hour in {60 * hours:.0f} minutes", dict(counts))
