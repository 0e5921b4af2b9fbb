"""Decoding one audio file into its digests, length and activity. No audio is kept."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from sed.audio.activity import find_active_spans
from sed.audio.reading import NO_LIMIT, DecodeLimit, open_audio
from sed.audio.resampling import Resampler
from sed.audio.trimming import CLIP_LIMIT
from sed.datasets.fingerprints import compute_fingerprints
from sed.datasets.manifest import DIGEST_SAMPLE_RATE, Segment
from sed.errors import SedError

MAX_CLIP_SECONDS = 1800
_SEGMENT_LENGTH = 300 * DIGEST_SAMPLE_RATE
_SPLIT_LENGTH = _SEGMENT_LENGTH * 1.1  # the last segment absorbs a remainder of up to a tenth
_FRAME_RATE = 100
_FRAME_LENGTH = DIGEST_SAMPLE_RATE // _FRAME_RATE

type Spans = tuple[tuple[float, float], ...]


class DecodeMode(StrEnum):
    """How a file is divided into segments, and which limit applies."""

    EVENT_CLIP = "event-clip"  # one segment, with derived activity
    CLASSIFIER_CLIP = "classifier-clip"  # one segment
    BACKGROUND = "background"  # one segment up to `MAX_CLIP_SECONDS`, and otherwise like a recording
    RECORDING = "recording"  # segments of five minutes


_LIMITS = {
    DecodeMode.EVENT_CLIP: DecodeLimit(MAX_CLIP_SECONDS, MAX_CLIP_SECONDS * 192_000 * 8, "30 minutes for a clip"),
    DecodeMode.CLASSIFIER_CLIP: CLIP_LIMIT,
}


@dataclass(frozen=True, slots=True)
class AudioSummary:
    """The result of decoding a file.

    Attributes:
        low_band_spans: The onsets and offsets in seconds of the activity below 8 kHz, for `EVENT_CLIP`.
        active_spans: Those of the full band if most of the peak power lies above 8 kHz, else `low_band_spans`.
    """

    sample_rate: int
    channel_count: int
    file_digest: str
    segments: tuple[Segment, ...]
    low_band_spans: Spans = ()
    active_spans: Spans = ()


class _PowerMeter:
    """Accumulates the power of each 10 ms frame at the file's sample rate."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._powers: list[np.ndarray] = []

    def measure_blocks(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the (samples, channels) `blocks` unchanged."""
        pending: list[np.ndarray] = []
        frame_index = 0
        for block in blocks:
            samples = np.concatenate([*pending, block])
            indices = frame_index + np.arange(len(samples) * _FRAME_RATE // self._sample_rate + 2)
            edges = indices * self._sample_rate // _FRAME_RATE - frame_index * self._sample_rate // _FRAME_RATE
            edges = edges[edges <= len(samples)]
            if len(edges) > 1:
                values, lengths = samples[: edges[-1]].astype(np.float64), np.diff(edges)[:, None]
                means = np.add.reduceat(values, edges[:-1]) / lengths
                self._powers.append(np.add.reduceat(values * values, edges[:-1]) / lengths - means**2)
            pending, frame_index = [samples[edges[-1] :]], frame_index + len(edges) - 1
            yield block

    def get_powers(self) -> np.ndarray:
        """Return (frames,) of the loudest channel."""
        return max(np.concatenate(self._powers).T, key=np.sum).clip(0) if self._powers else np.zeros(0)


def select_loudest_channel(samples: np.ndarray) -> np.ndarray:
    """Return the channel of (samples, channels) with the highest variance, without its DC offset."""
    return max((channel - channel.mean() for channel in samples.T), key=np.var)


def _split_segments(blocks: Iterable[np.ndarray], resampler: Resampler, split_length: float) -> Iterator[np.ndarray]:
    """Yield the loudest channel of each segment. Audio shorter than `split_length` samples is one segment."""
    pending, pending_length = [], 0
    for block in blocks:
        pending.append(resampler.push(block))
        pending_length += len(pending[-1])
        while pending_length >= split_length:
            samples, split_length = np.concatenate(pending), _SPLIT_LENGTH
            pending, pending_length = [samples[_SEGMENT_LENGTH:].copy()], pending_length - _SEGMENT_LENGTH
            yield select_loudest_channel(samples[:_SEGMENT_LENGTH])
    samples = np.concatenate([*pending, resampler.flush()])
    pending.clear()
    if not len(samples):
        raise SedError("holds no samples")
    yield select_loudest_channel(samples)


def _describe_segment(samples: np.ndarray, start: int) -> Segment:
    digest = hashlib.sha256(samples.data).hexdigest()[:16]
    is_silent = not np.abs(samples).max() > 1e-9
    return Segment(start, len(samples), digest, is_silent, () if is_silent else compute_fingerprints(samples))


def _find_high_band_spans(samples: np.ndarray, full_band_powers: np.ndarray) -> Spans:
    """Return the activity of the full band, or nothing if the 16 kHz `samples` hold half of its peak power."""
    frames = samples[: len(samples) // _FRAME_LENGTH * _FRAME_LENGTH].reshape(-1, _FRAME_LENGTH)
    if not len(full_band_powers) or not len(frames) or full_band_powers.max() <= 2 * frames.var(axis=1).max():
        return ()
    # The energy rule takes samples, so the full band's envelope modulates a zero-mean carrier.
    carrier = np.resize(np.array([1, -1], np.float32), _FRAME_LENGTH)
    return tuple(
        find_active_spans(np.outer(np.sqrt(full_band_powers, dtype=np.float32), carrier).ravel(), DIGEST_SAMPLE_RATE)
    )


def compute_file_digest(path: Path) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def summarize_audio(path: Path, mode: DecodeMode) -> AudioSummary:
    """Decode all of `path`, with one segment in memory at a time.

    Raises:
        SedError: If the file is unreadable, empty, or too long or too short for `mode`.
    """
    split_lengths = {
        DecodeMode.RECORDING: _SPLIT_LENGTH,
        DecodeMode.BACKGROUND: MAX_CLIP_SECONDS * DIGEST_SAMPLE_RATE + 1,
    }
    segments: list[Segment] = []
    low_band_spans: Spans = ()
    high_band_spans: Spans = ()
    with open_audio(path, _LIMITS.get(mode, NO_LIMIT)) as audio:
        meter, blocks = _PowerMeter(audio.rate), audio.blocks
        if mode is DecodeMode.EVENT_CLIP and audio.rate > DIGEST_SAMPLE_RATE:
            blocks = meter.measure_blocks(blocks)
        resampler = Resampler(audio.rate, audio.channels, DIGEST_SAMPLE_RATE)
        for samples in _split_segments(blocks, resampler, split_lengths.get(mode, np.inf)):
            segments.append(_describe_segment(samples, len(segments) * _SEGMENT_LENGTH))
            if mode is DecodeMode.EVENT_CLIP:
                low_band_spans = tuple(find_active_spans(samples, DIGEST_SAMPLE_RATE))
                high_band_spans = _find_high_band_spans(samples, meter.get_powers())
        if mode is DecodeMode.RECORDING and segments[0].sample_count < DIGEST_SAMPLE_RATE // 4:
            raise SedError("shorter than the quarter of a second that a recording needs")
    file_digest = compute_file_digest(path)
    return AudioSummary(
        audio.rate, audio.channels, file_digest, tuple(segments), low_band_spans, high_band_spans or low_band_spans
    )
