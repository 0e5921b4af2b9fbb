"""Fit the bundled background models, from the sounds of the test data whose terms allow commercial use.

python benchmarks/fit_backgrounds.py whisper-base [ENCODER...]
"""

import csv
import sys
from collections import defaultdict

import soundfile
from common import DATA, PROJECT

from sed.audio.trimming import load_trimmed_clip
from sed.export.encoders.loading import load_encoder
from sed.features import FrontEnd, extract
from sed.features.background import fit_background_model

RATE = 16_000
COMPONENT_COUNT = 1200
AMBIENCE_SECONDS, VARIANT_SECONDS, VARIANT_SPEEDS = 60, 8, (0.6, 1.6)
CLIPS_PER_CLASS = 24


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def iterate_sounds():
    """Yield the group, the samples and the sample rate of each sound. No source of the bank's test folds is used."""
    for path in sorted((DATA / "ambience").glob("*/*.ogg")):
        samples = soundfile.read(path, dtype="float32")[0]
        yield path.stem, samples[: AMBIENCE_SECONDS * RATE], RATE
        for speed in VARIANT_SPEEDS:
            yield path.stem, samples[-round(VARIANT_SECONDS * speed * RATE) :], round(speed * RATE)
    bank, clips = read_rows(DATA / "bank" / "sources.csv"), defaultdict(list)
    test_sources = {row["recording"] for row in bank if int(row["fold"]) > 6}
    for row in bank:
        if row["class"] in ("femaleSpeech", "maleSpeech", "piano") and int(row["fold"]) <= 6:
            clips["piano" if row["class"] == "piano" else "speech", row["class"]].append(DATA / "bank" / row["file"])
    for row in read_rows(DATA / "esc50" / "meta" / "esc50.csv"):
        if row["esc10"] == "True" and row["take"] == "A" and f"freesound-{row['src_file']}" not in test_sources:
            clips[f"esc10-{row['category']}", ""].append(DATA / "esc50" / "audio" / row["filename"])
    for (group, _), paths in clips.items():
        for path in paths[:CLIPS_PER_CLASS]:
            samples = soundfile.read(path, dtype="float32", always_2d=True)[0]
            yield group, load_trimmed_clip([samples], RATE, 1, RATE), RATE


if __name__ == "__main__":
    for name in sys.argv[1:]:
        config, graph = load_encoder(name)
        front_end, embeddings = FrontEnd(name="encoder", encoder=config), defaultdict(list)
        for group, samples, rate in iterate_sounds():
            embeddings[group].append(extract(samples, rate, front_end, encoder_graph=graph).astype("float16"))
        model = fit_background_model(embeddings, COMPONENT_COUNT)
        (PROJECT / "registry" / "backgrounds" / f"{config.name}.safetensors").write_bytes(model.serialize())
        minutes = sum(len(frames) for sounds in embeddings.values() for frames in sounds) / front_end.frame_rate / 60
        print(f"{name}: {len(model.means)} components from {minutes:.0f} minutes in {len(embeddings)} groups")
