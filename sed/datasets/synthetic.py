"""A small data set of synthesized sounds, for the demo."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import butter, sawtooth, sosfilt

from sed.datasets.manifest import BACKGROUND_LABEL, SYNTHETIC_MARKER
from sed.files import write_atomically

RATE = 16_000

Synthesizer = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def _integrate_phase(frequencies: np.ndarray) -> np.ndarray:
    return 2 * np.pi * np.cumsum(frequencies) / RATE


def _synthesize_noise(rng: np.random.Generator, time: np.ndarray, low: float, high: float) -> np.ndarray:
    return sosfilt(butter(2, [low, high], "bandpass", fs=RATE, output="sos"), rng.standard_normal(len(time)))


def _synthesize_siren(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    phase = _integrate_phase(rng.uniform(600, 1100) * (1 + 0.3 * np.sin(2 * np.pi * rng.uniform(1.5, 4) * time)))
    return np.sin(phase) + rng.uniform(0.1, 0.5) * np.sin(2 * phase)


def _synthesize_bell(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    partials = rng.uniform(900, 1400) * np.array([1, 2.76, 5.4])
    return np.sin(2 * np.pi * time[:, None] * partials) @ [1, 0.6, 0.3] * np.exp(-time * rng.uniform(1, 3))


def _synthesize_motor(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    return sawtooth(
        _integrate_phase(rng.uniform(50, 110) * (1 + rng.uniform(-0.1, 0.2) * time))
    ) + 0.3 * _synthesize_noise(rng, time, 80, 900)


def _synthesize_rattle(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    return _synthesize_noise(rng, time, rng.uniform(1500, 3000), 7000) * np.exp(-6 * (time * rng.uniform(10, 20) % 1))


def _synthesize_background(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    low = rng.uniform(100, 2500)
    return _synthesize_noise(rng, time, low, low * rng.uniform(1.1, 3))


_SYNTHESIZERS: dict[str, Synthesizer] = {
    "siren": _synthesize_siren,
    "bell": _synthesize_bell,
    "motor": _synthesize_motor,
    "rattle": _synthesize_rattle,
    BACKGROUND_LABEL: _synthesize_background,
}


def write_synthetic_dataset(root: Path, clips: int = 16, seed: int = 0) -> None:
    """Write `clips` files for each class directory in `root`, with onset files and eight fold lists."""
    rng, folds = np.random.default_rng(seed), {}
    root.mkdir(parents=True, exist_ok=True)
    (root / SYNTHETIC_MARKER).write_text(
        "Every sound in this data set was synthesised by sedlab. None is a recording.\n"
    )
    for label, synthesize in _SYNTHESIZERS.items():
        for index in range(clips):
            onset, length = round(rng.uniform(0.1, 0.5), 2), round(rng.uniform(0.7, 1.6), 2)
            time = np.arange(round(length * RATE)) / RATE
            sound = synthesize(rng, time) * np.minimum(1, np.minimum(time, length - time) / 0.01)
            audio = np.pad(0.5 * sound / np.abs(sound).max(), (round(onset * RATE), round(0.3 * RATE)))
            name = f"{label}/{label}-{index:02}.wav"
            with write_atomically(root / name) as temporary_path:
                soundfile.write(
                    temporary_path, audio + 3e-4 * rng.standard_normal(len(audio)), RATE, "PCM_16", format="WAV"
                )
            if label != BACKGROUND_LABEL:
                (root / f"{name}.txt").write_text(f"{onset:.2f}\t{onset + length:.2f}\n")
            folds[name] = index % 8 + 1
    for fold in set(folds.values()):
        (root / f"fold{fold}.flist").write_text("".join(f"{name}\n" for name in folds if folds[name] == fold))
