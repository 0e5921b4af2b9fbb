"""Synthetic negatives for a data set with few real ones. Without any, a detector assigns every sound a class.

Frequencies and durations are stated for `NOMINAL_RATE`. At another sample rate they scale with it.
"""

from collections.abc import Sequence

import numpy as np
import scipy  # loads its parts on first use
import soxr
from scipy.fft import irfft, rfft, rfftfreq

from sed.datasets.manifest import LabelledSpan
from sed.files import compute_digest
from sed.parallel import get_cpu_count, open_thread_pool
from sed.synthesis.augmentation import NOMINAL_RATE, to_octaves
from sed.synthesis.clips import Clip, cache_audio, read_clip_audio

_SECONDS = 3
_TIME = np.arange(_SECONDS * NOMINAL_RATE) / NOMINAL_RATE
_OCTAVES = to_octaves(rfftfreq(len(_TIME), 1 / NOMINAL_RATE))
_VERSION = 2  # part of their digests; increment it when the sounds change
_DIGEST_PREFIX = "stranger"  # studies store fingerprints that depend on it


def synthesize_negatives(clips: Sequence[Clip], count: int, *, textures_only: bool = False) -> list[Clip]:
    """Return `count` negatives for the `clips` of one fold: calls, textures, and distortions of those clips in turn."""

    def synthesize(index: int) -> Clip:
        source = clips[index // 3 * max(1, 3 * len(clips) // count) % len(clips)]
        rng, rate = np.random.default_rng([source.fold, index]), source.sample_rate
        generate = (
            lambda: _synthesize_calls(rng),
            lambda: _synthesize_texture(rng),
            lambda: _distort(read_clip_audio(source), rng),
        )[index % 3]
        digest = f"{_DIGEST_PREFIX}-{compute_digest(_VERSION, source.fold, index, index % 3 == 2 and source.digest)}"
        path, span = cache_audio(digest, rate, generate), LabelledSpan(0, len(_TIME) / rate)
        return Clip(digest, digest, path, rate, len(_TIME), source.fold, labelled_spans=(span,))

    with open_thread_pool(get_cpu_count()) as pool:
        return list(pool.map(synthesize, range(1, 3 * count, 3) if textures_only else range(count)))


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _distort(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a sound shifted by over an octave, reversed and ring-modulated, or spectrally inverted."""
    samples, variant = np.resize(samples, 4 * len(_TIME)), rng.integers(3)
    steps, speed = np.arange(len(samples), dtype=np.float32), 1.0
    if variant == 0:
        speed = float(rng.choice([_sample_log_uniform(rng, 0.25, 0.45), _sample_log_uniform(rng, 2.3, 4)]))
    elif variant == 1:
        samples = samples[::-1] * np.cos(2 * np.pi * _sample_log_uniform(rng, 700, 4000) / NOMINAL_RATE * steps)
    else:
        samples, speed = samples * (1 - steps % 2 * 2), _sample_log_uniform(rng, 0.2, 0.8)
    return np.resize(
        soxr.resample(samples[: round(len(_TIME) * speed)], NOMINAL_RATE * speed, NOMINAL_RATE), len(_TIME)
    )


def _sample_curve(rng: np.random.Generator, knot_rate: float) -> np.ndarray:
    """Return a piecewise linear random curve with `knot_rate` knots per second."""
    knots = np.linspace(0, _SECONDS, max(2, int(_SECONDS * knot_rate)))
    return np.interp(_TIME, knots, rng.normal(size=len(knots)))


def _synthesize_carrier(rng: np.random.Generator) -> np.ndarray:
    variant = rng.choice(["noise", "clicks", "buzz", "whistle"], p=[0.4, 0.2, 0.25, 0.15])
    if variant == "noise":
        return rng.standard_normal(len(_TIME))
    if variant == "clicks":
        cycles = (
            np.cumsum(
                _sample_log_uniform(rng, 2, 300) * np.exp(_sample_log_uniform(rng, 0.05, 1) * _sample_curve(rng, 10))
            )
            / NOMINAL_RATE
        )
        decay = np.exp(-np.linspace(0, 5, round(_sample_log_uniform(rng, 0.005, 0.4) * NOMINAL_RATE)))
        clicks = np.diff(np.floor(cycles), prepend=-1) * np.exp(_sample_curve(rng, 30))
        return irfft(rfft(clicks) * rfft(decay * rng.standard_normal(len(decay)), len(_TIME)))
    pitch = _sample_log_uniform(rng, 40, 1200) if variant == "buzz" else _sample_log_uniform(rng, 300, 6000)
    cycles = (
        np.cumsum(
            pitch * np.exp(_sample_log_uniform(rng, 0.003, 0.3) * _sample_curve(rng, _sample_log_uniform(rng, 0.5, 30)))
        )
        / NOMINAL_RATE
    )
    return cycles % 1 - 0.5 if variant == "buzz" else np.sin(2 * np.pi * cycles)


def _synthesize_texture(rng: np.random.Generator) -> np.ndarray:
    """Return up to three layers, each with a random spectrum and amplitude modulation, like machines or weather."""
    sound = np.zeros(len(_TIME))
    for _ in range(rng.integers(1, 4)):
        knots = np.linspace(-5, 3, rng.integers(4, 25))
        ripple = np.interp(_OCTAVES, knots, rng.normal(0, rng.uniform(2, 10), len(knots)))
        modulation = _sample_log_uniform(rng, 0.1, 2.5) * _sample_curve(rng, _sample_log_uniform(rng, 0.7, 25))
        if rng.random() < 0.3:
            modulation = 0.3 * modulation - _sample_log_uniform(rng, 1, 6) * np.abs(
                _sample_log_uniform(rng, 0.7, 20) * _TIME % 1 - rng.random()
            )
        layer = irfft(rfft(_synthesize_carrier(rng)) * 10 ** ((rng.normal(-1.5, 3) * _OCTAVES + ripple) / 20)) * np.exp(
            modulation
        )
        sound += layer * _sample_log_uniform(rng, 0.1, 1) / layer.std()
    return sound


def _synthesize_calls(rng: np.random.Generator) -> np.ndarray:
    """Return a voiced, inharmonic or noisy unit that repeats with variations, like speech, music or handling noise."""
    variant = rng.choice(["voice", "clang", "rustle"], p=[0.5, 0.25, 0.25])
    pitch, length, pause = (
        _sample_log_uniform(rng, 80, 900),
        _sample_log_uniform(rng, 0.06, 0.9),
        _sample_log_uniform(rng, 0.02, 0.5),
    )
    partials = np.arange(1, 9) * np.exp(rng.normal(0, rng.choice([0.002, 0.2]), 8))
    resonances, attack = (
        np.array([_sample_log_uniform(rng, 250, 6000) for _ in range(3)]),
        _sample_log_uniform(rng, 0.002, 0.06),
    )
    parts: list[np.ndarray] = []
    while sum(map(len, parts)) < len(_TIME):
        time = np.arange(round(length * _sample_log_uniform(rng, 0.5, 2) * NOMINAL_RATE)) / NOMINAL_RATE
        noise, envelope = rng.standard_normal(len(time)), np.minimum(1, np.minimum(time, time[-1] - time) / attack)
        if variant == "voice":
            contour = np.interp(time, np.linspace(0, time[-1], 4), rng.normal(0, 0.15, 4))
            sound = scipy.signal.sawtooth(
                2 * np.pi * np.cumsum(pitch * np.exp(contour)) / NOMINAL_RATE
            ) + noise * _sample_log_uniform(rng, 0.003, 0.4)
        elif variant == "clang":
            frequencies = np.minimum(partials * pitch * _sample_log_uniform(rng, 0.7, 2), 7500)
            sound = np.sin(2 * np.pi * time[:, None] * frequencies) @ (rng.random(8) / np.arange(1, 9))
            envelope *= np.exp(-time / time[-1] * rng.uniform(1, 6))
        else:
            sound = noise * (rng.random(len(time)) < _sample_log_uniform(rng, 0.005, 1))
            envelope *= np.exp(-time / time[-1] * rng.uniform(0, 8))
        if variant != "clang":
            centers = np.minimum(resonances * np.exp(rng.normal(0, 0.25, 3)), 7500)
            sound = sum(
                scipy.signal.lfilter(*scipy.signal.iirpeak(center, rng.uniform(2, 10), NOMINAL_RATE), sound)
                for center in centers
            )
        sound *= envelope * _sample_log_uniform(rng, 0.3, 1) / (sound.std() + 1e-9)
        parts += [sound, np.zeros(round(pause * _sample_log_uniform(rng, 0.3, 2) * NOMINAL_RATE))]
    return np.concatenate(parts)[: len(_TIME)]
