"""What `detect` says about unseen clips at its default rules, in the forms that real recordings take.

python benchmarks/robustness.py MODEL [FOLD...]
"""

import io
import sys
from collections.abc import Callable

import numpy as np
import soundfile
import soxr
from common import load_bank_clips
from scipy.signal import fftconvolve, lfilter

import sed
from sed.synthesis.clips import read_clip_audio

RNG = np.random.default_rng(0)


def add_reverberation(samples: np.ndarray) -> tuple[np.ndarray, int]:
    """A room with a reverberation time of 0.6 s, and as much of it as direct sound."""
    tail = RNG.standard_normal(9600) * 10 ** (-3 * np.arange(9600) / 9600)
    return fftconvolve(samples, np.append(1, tail / np.linalg.norm(tail))), 16000


def add_noise(samples: np.ndarray) -> tuple[np.ndarray, int]:
    """A second of room tone either side, 30 dB under the clip."""
    noise = lfilter([1], [1, -0.95], RNG.standard_normal(len(samples) + 32000))
    return np.pad(samples, 16000) + noise * samples.std() / noise.std() * 10 ** (-30 / 20), 16000


def apply_codec(samples: np.ndarray, rate: int, **settings: object) -> tuple[np.ndarray, int]:
    soundfile.write(
        file := io.BytesIO(), soxr.resample(0.8 * samples / np.abs(samples).max(), 16000, rate), rate, **settings
    )
    with soundfile.SoundFile(io.BytesIO(file.getvalue())) as decoded:
        return decoded.read(decoded.frames), rate


FORMS: dict[str, Callable[[np.ndarray], tuple[np.ndarray, int]]] = {
    "mono": lambda samples: (samples, 16000),
    "reverberant": add_reverberation,
    "8 kHz": lambda samples: (soxr.resample(samples, 16000, 8000), 8000),
    "quiet": lambda samples: (np.round(samples / samples.std() * 10 ** (-50 / 20) * 32768).astype(np.int16), 16000),
    "room tone": add_noise,
    "MP3, 24 kb/s": lambda samples: apply_codec(
        samples, 16000, format="MP3", compression_level=0.9, bitrate_mode="CONSTANT"
    ),
    "GSM": lambda samples: apply_codec(samples, 8000, format="WAV", subtype="GSM610"),
}


def measure(detector: sed.Detector, folds: list[int]) -> dict[str, tuple[float, float, float]]:
    """For each form: the fraction of clips whose class is found, wrong classes a clip, and classes a `general` clip."""
    clips, results = [clip for clip in load_bank_clips() if clip.fold in folds], {}
    for name, form in FORMS.items():
        detections = [
            (clip.label, {event.label for event in detector.detect(*form(read_clip_audio(clip)))}) for clip in clips
        ]
        right = np.mean([label in found for label, found in detections if label])
        wrong = np.mean([len(found - {label}) for label, found in detections if label])
        results[name] = (
            float(right),
            float(wrong),
            float(np.mean([len(found) for label, found in detections if not label])),
        )
    return results


if __name__ == "__main__":
    print("form         right class  wrong classes a clip  classes a general clip")
    for name, (right, wrong, other) in measure(sed.load(sys.argv[1]), [*map(int, sys.argv[2:])] or [7, 8]).items():
        print(f"{name:12} {right:11.0%}  {wrong:20.2f}  {other:22.2f}")
