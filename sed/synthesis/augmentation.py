"""Random reverberation, equalization, band limits, noise and gain.

Frequencies and durations are stated for `NOMINAL_RATE`. At another sample rate they scale with it.
"""

import numpy as np
import scipy  # loads its submodules on first use
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

NOMINAL_RATE = 16_000
_FILTER_TAPS = 256
_FILTER_FREQUENCIES = rfftfreq(_FILTER_TAPS, 1 / NOMINAL_RATE)


def to_octaves(frequencies: np.ndarray) -> np.ndarray:
    """Return frequencies in Hz as octaves from 1 kHz, limited to 30 Hz at the bottom."""
    return np.log2(np.maximum(frequencies, 30) / 1000)


def _sample_equalizer(rng: np.random.Generator, frequencies: np.ndarray, *, tilt: float, ripple: float) -> np.ndarray:
    """Return random amplitudes at `frequencies`. `tilt` is in dB per octave, and `ripple` in dB."""
    knots, octaves = np.linspace(-5, 3, 10), to_octaves(frequencies)
    return 10 ** ((tilt * octaves + np.interp(octaves, knots, rng.normal(0, ripple, len(knots)))) / 20)


def _design_filter(amplitudes: np.ndarray) -> np.ndarray:
    return np.fft.fftshift(irfft(amplitudes)) * np.hanning(_FILTER_TAPS + 1)[:-1]


class AcousticAugmentation:
    """One random room, microphone and noise floor.

    Args:
        seed: Determines every draw.
        use_hrirs: Whether the sources can pass through head-related impulse responses.
        min_bandwidth: A band limit below this frequency is not applied, because it would remove a labelled sound.
    """

    delay = _FILTER_TAPS // 2

    def __init__(self, seed: int, *, use_hrirs: bool = True, min_bandwidth: float = 0) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._is_mono = rng.random() < 0.6 or not use_hrirs
        self._bypasses_hrirs = self._is_mono and (rng.random() < 0.8 or not use_hrirs)
        self._reverberation_time = rng.uniform(0.1, 0.9) if rng.random() < 0.45 else 0
        self._microphone = _sample_equalizer(rng, _FILTER_FREQUENCIES, tilt=rng.normal(0, 1), ripple=2)
        cutoff = rng.choice([3400, 3800, 3800, 5300, rng.uniform(3000, 7500)]) if rng.random() < 0.25 else NOMINAL_RATE
        self._cutoff = cutoff if cutoff > min_bandwidth else NOMINAL_RATE
        if rng.random() < 0.3:
            high_pass_octave = np.log2(rng.uniform(0.06, 0.4))
            self._microphone /= np.sqrt(1 + 2 ** (4 * (high_pass_octave - to_octaves(_FILTER_FREQUENCIES))))
        self._microphone *= self._cutoff > _FILTER_FREQUENCIES

    def sample_response(self, hrir: np.ndarray) -> np.ndarray:
        """Return one source's impulse response (channels, taps), delayed by `delay`, given its `hrir` (2, taps)."""
        rng = self._rng
        response = np.ones((1, 1)) if self._bypasses_hrirs else hrir[rng.integers(2)][None] if self._is_mono else hrir
        if self._reverberation_time:
            response = scipy.signal.fftconvolve(response, self._sample_room(len(response)), axes=1)
        equalizer = _sample_equalizer(rng, _FILTER_FREQUENCIES, tilt=rng.normal(0, 1), ripple=3)
        taps = _design_filter(self._microphone * equalizer)
        return scipy.signal.fftconvolve(response, taps[None], axes=1).astype(np.float32)

    def apply_recorder(self, mixture: np.ndarray) -> np.ndarray:
        """Add a noise floor to (channels, samples) of RMS 1 or 0, apply a gain, and often quantize to 16 bits."""
        rng = self._rng
        if not mixture.any():
            mixture = mixture + self._sample_noise(mixture.shape) * (rng.random() < 0.95)
        elif rng.random() < 0.7:
            mixture = mixture + self._sample_noise(mixture.shape) * np.float32(10 ** (-rng.uniform(5, 50) / 20))
        mixture = mixture * np.float32(10 ** (rng.uniform(-75, -8) / 20))
        return np.round(mixture.clip(-1, 1) * 32768) / 32768 if rng.random() < 0.6 else mixture

    def _sample_room(self, channel_count: int) -> np.ndarray:
        rng, time = self._rng, np.arange(int(0.7 * self._reverberation_time * NOMINAL_RATE)) / NOMINAL_RATE
        noise = rng.standard_normal((channel_count, len(time)))
        noise *= rng.random(noise.shape) < 0.02 + (time / 0.06) ** 2  # the echo density rises with time
        low_band = (noise + np.roll(noise, 1, axis=1) + np.roll(noise, 2, axis=1)) / 3
        decay = 10 ** (-3 * time / self._reverberation_time)
        room = low_band * decay + (noise - low_band) * decay ** rng.uniform(1, 2.5)
        room *= 10 ** (-rng.uniform(-5, 15) / 20) / np.linalg.norm(room, axis=1, keepdims=True)
        room[:, 0] = 1
        return room

    def _sample_noise(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return hiss, mains hum or both, at RMS 1."""
        rng, size = self._rng, next_fast_len(shape[1], real=True)
        frequencies = rfftfreq(size, 1 / NOMINAL_RATE)
        amplitudes = _sample_equalizer(rng, frequencies, tilt=rng.uniform(-7, 1.5), ripple=rng.uniform(0, 2.5))
        amplitudes *= frequencies < self._cutoff
        hiss = irfft(rfft(rng.standard_normal((shape[0], size), np.float32)) * amplitudes.astype(np.float32), size)
        noise = hiss[:, : shape[1]] / hiss.std()
        if rng.random() < 0.4:
            hum = self._sample_hum(shape[1])
            noise = noise * 10 ** (rng.uniform(-70, 5) / 20) + hum / hum.std()
        return (noise / noise.std()).astype(np.float32)

    def _sample_hum(self, sample_count: int) -> np.ndarray:
        rng = self._rng
        period = round(NOMINAL_RATE / rng.choice([50, 60, 100, 120])) if rng.random() < 0.2 else 0
        fundamental = NOMINAL_RATE / period if period else rng.choice([50, 60])
        orders = np.arange(1, rng.choice([2, 4, 8, 30]))
        weights = rng.lognormal(0, 0.7, len(orders)) / orders ** rng.uniform(0, 2)
        weights[1::2] *= rng.choice([0, 1, 1, 3])
        time = np.arange(period or NOMINAL_RATE // 10)[:, None] / NOMINAL_RATE  # whole cycles
        cycles = np.sin(2 * np.pi * (fundamental * orders * time + rng.random(len(orders)))) @ weights
        return np.resize(cycles, sample_count)
