"""`detect` and `classify` beside `transformers`, with whisper-base, on the same cores and in one run.

python benchmarks/race_encoders.py DETECTOR.sed CLASSIFIER.sed [MINUTES]

The peer only computes the hidden states of the same four layers, in batches, and has no head to run. It is timed
without its imports and model loading; sedlab is timed as a whole program.
"""

import sys
import time
from itertools import batched
from pathlib import Path

import numpy as np
import soundfile
from common import DATA, OUTPUT, print_title, time_program

from sed.export.encoders.sources import PRETRAINED_ENCODERS, download_checkpoint

RATE, CLIP_COUNT, BATCH_SIZE = 16_000, 200, 2


def time_peer(segments):
    """Return the seconds for the embeddings of `segments` of up to 30 s, which Whisper pads to 30 s."""
    import torch
    import transformers

    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    checkpoint = download_checkpoint(PRETRAINED_ENCODERS["whisper-base"])
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(checkpoint)
    encoder = transformers.WhisperModel.from_pretrained(checkpoint, encoder_layers=4, decoder_layers=0).encoder.eval()
    started = time.perf_counter()
    for batch in batched(segments, BATCH_SIZE, strict=False):
        encoder(
            extractor(list(batch), sampling_rate=RATE, return_tensors="pt").input_features, output_hidden_states=True
        )
    return time.perf_counter() - started


def report(name, finished, peer_seconds):
    print(
        f"{name}: sedlab {finished.seconds:.1f} s and {finished.megabytes:.0f} MB, "
        f"transformers {peer_seconds:.1f} s: {peer_seconds / finished.seconds:.1f}x",
        flush=True,
    )


if __name__ == "__main__":
    detector, classifier = (Path(name).resolve() for name in sys.argv[1:3])
    minutes = int(sys.argv[3]) if sys.argv[3:] else 60
    print_title("Encoders beside transformers")
    (directory := OUTPUT / "race-encoders").mkdir(parents=True, exist_ok=True)
    ambience = soundfile.read(DATA / "ambience" / "unlabelled" / "airport.ogg", dtype="int16")[0]
    soundfile.write(directory / "long.wav", np.resize(ambience, minutes * 60 * RATE), RATE)
    soundfile.write(directory / "short.wav", np.resize(ambience, minutes * 6 * RATE), RATE)
    clips = sorted((DATA / "esc50" / "audio").glob("*.ogg"))[:CLIP_COUNT]
    # sedlab runs first, because a child process reports at least the memory that its parent had at the fork.
    short, long = (
        time_program(directory, "sedlab", "detect", name, "--model", detector) for name in ("short.wav", "long.wav")
    )
    classified = time_program(directory, "sedlab", "classify", *clips, "--model", classifier)
    print(f"detect on {minutes / 10:g} minutes: {short.megabytes:.0f} MB")
    report(
        f"detect on {minutes} minutes",
        long,
        time_peer(soundfile.blocks(directory / "long.wav", 30 * RATE, dtype="float32")),
    )
    report(
        f"classify on {CLIP_COUNT} clips",
        classified,
        time_peer(soundfile.read(path, dtype="float32")[0] for path in clips),
    )
