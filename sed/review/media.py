"""A candidate's spectrogram and audio, with context."""

import io
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from matplotlib import colormaps
from matplotlib.image import imsave
from numpy.lib.stride_tricks import sliding_window_view

from sed.audio.spans import AudioSpan, read_span
from sed.review.candidates import Candidate

_CONTEXT_SECONDS, _ULTRASOUND_CONTEXT_SECONDS = 1.5, 0.25
_MAX_SECONDS = 120  # of a candidate that are shown and played
_MAX_AUDIBLE_RATE, _PLAYBACK_RATE = 96_000, 48_000
_MAX_AUDIBLE_HZ, _ULTRASOUND_SLOWDOWN = 24_000, 10
_COLUMN_COUNT, _FFT_SIZE = 900, 512
_MAX_RANGE_DB, _MIN_RANGE_DB = 70, 30


class Media(NamedTuple):
    """The span from `onset` to `offset` as a PNG from 0 to `high` Hz, and as a WAV that is `slowdown` times slower."""

    onset: float
    offset: float
    high: float
    slowdown: int
    spectrogram: bytes
    audio: bytes


def _render_spectrogram(samples: np.ndarray) -> bytes:
    frames = sliding_window_view(np.pad(samples, _FFT_SIZE // 2), _FFT_SIZE)
    frames_per_column = 1 + len(samples) // (_COLUMN_COUNT * _FFT_SIZE // 2)  # so that no click falls between columns
    frames = frames[np.linspace(0, len(frames) - 1, _COLUMN_COUNT * frames_per_column).astype(int)]
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(_FFT_SIZE).astype(np.float32)))
    levels = 20 * np.log10(magnitudes.reshape(_COLUMN_COUNT, frames_per_column, -1).max(axis=1) + 1e-9)
    peak = max(levels[:, 2:].max(), -100)
    floor = np.clip(np.percentile(levels[::4], 30), peak - _MAX_RANGE_DB, peak - _MIN_RANGE_DB)
    pixels = colormaps["magma"]((levels.T[::-1] - floor) / (peak - floor), bytes=True)
    imsave(buffer := io.BytesIO(), np.ascontiguousarray(pixels), format="png", pil_kwargs={"compress_level": 1})
    return buffer.getvalue()


def _encode_audio(samples: np.ndarray, rate: float) -> bytes:
    samples = soxr.resample(samples, rate, _PLAYBACK_RATE)
    gain = 0.5 / max(np.abs(samples).max(initial=0), 1e-3)
    soundfile.write(buffer := io.BytesIO(), samples * gain, _PLAYBACK_RATE, "PCM_16", format="WAV")
    return buffer.getvalue()


@lru_cache(maxsize=32)
def render_media(data: Path, candidate: Candidate, high: float | None) -> Media:
    """Render the loudest channel around a candidate.

    Args:
        data: The directory that its file name is relative to.
        high: The top of the spectrogram in Hz. By default 16 kHz, or the whole band of an ultrasound recording.

    Raises:
        SedError: If its recording is unreadable or too short.
    """
    offset = min(candidate.offset, candidate.onset + _MAX_SECONDS)
    span = read_span(
        data / candidate.filename, candidate.onset, offset, before=_CONTEXT_SECONDS, after=_CONTEXT_SECONDS
    )
    high = min(high or (np.inf if span.rate > _MAX_AUDIBLE_RATE else 16_000), span.rate / 2)
    slowdown = _ULTRASOUND_SLOWDOWN if high > _MAX_AUDIBLE_HZ else 1
    if slowdown > 1:
        bounds = candidate.onset - _ULTRASOUND_CONTEXT_SECONDS, offset + _ULTRASOUND_CONTEXT_SECONDS
        start, stop = (max(0, round((seconds - span.onset) * span.rate)) for seconds in bounds)
        span = AudioSpan(span.samples[start:stop], span.rate, span.onset + start / span.rate)
    samples = span.get_loudest_channel()
    spectrogram = _render_spectrogram(soxr.resample(samples, span.rate, 2 * high))
    return Media(span.onset, span.offset, high, slowdown, spectrogram, _encode_audio(samples, span.rate / slowdown))
