"""Search by example. An example is mixed into the archive's backgrounds, because a clean one resembles none of it."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr

from sed.archive.index import HOP_SECONDS, WINDOW_SECONDS, Embedder, EmbeddingIndex, Entry
from sed.archive.ranking import ArchiveSample, Match, MatchSelection, Search, search_index
from sed.audio.activity import compute_active_power
from sed.audio.reading import DecodeLimit, open_audio
from sed.audio.spans import AudioSpan, read_span
from sed.errors import SedError
from sed.features import extract

_SPAN = re.compile(r"(.+)@(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?)")
_LIMIT = DecodeLimit(120, 120 * 768_000 * 2, "120 s for an example; give a span as FILE@ONSET-OFFSET")
_MAX_PIECES, _MIN_PIECE_POWER = 4, 0.03  # the latter relative to the example's loudest second
_MIXTURE_COUNT, _MIN_MIXTURES_PER_PIECE = 24, 3
_SNR_RANGE_DB = (0, 20)
_MIN_POWER_IN_RANGE = 0.1


def read_example(example: str) -> AudioSpan:
    """Read a file, or a span that is written as `FILE@ONSET-OFFSET` in seconds.

    Raises:
        SedError: If it is unreadable, silent or longer than two minutes.
    """
    if not Path(example).exists() and (match := _SPAN.fullmatch(example)):
        onset, offset = float(match[2]), float(match[3])
        if not 0 < offset - onset <= _LIMIT.seconds:
            raise SedError(f"{example}: the offset must be after the onset, by at most {_LIMIT.seconds:g} s")
        span = read_span(Path(match[1]), onset, offset)
    else:
        with open_audio(Path(example), _LIMIT) as audio:
            span = AudioSpan(np.concatenate(list(audio.blocks)), audio.rate, 0)
    if not np.ptp(span.samples, axis=0).any():
        raise SedError(f"{example}: is silent")
    return span


def check_example_range(name: str, example: AudioSpan, high: float) -> None:
    """Raise `SedError` if an example has 90% of its power above `high` Hz, where the index ends."""
    samples = example.get_loudest_channel()
    power = np.square(np.abs(np.fft.rfft(samples)))
    if power[np.fft.rfftfreq(len(samples), 1 / example.rate) <= high].sum() < _MIN_POWER_IN_RANGE * power.sum():
        raise SedError(f"{name}: lies above the indexed range, which ends at {high:g} Hz; pass --frequency-range")


def _resample(span: AudioSpan, rate: int) -> np.ndarray:
    return soxr.resample(span.get_loudest_channel(), span.rate, rate)


def _cut_pieces(samples: np.ndarray, length: int) -> list[np.ndarray]:
    """Return the loudest pieces of `length` samples, which overlap by at most half."""
    if len(samples) <= length:
        return [samples]
    energy = np.cumsum(np.square(samples, dtype=float))
    powers, pieces = energy[length:] - energy[:-length], list[np.ndarray]()
    min_power = _MIN_PIECE_POWER * powers.max()
    while len(pieces) < _MAX_PIECES and powers.max() >= min_power:
        # The middle of the plateau that a short sound causes centers that sound.
        plateau = np.flatnonzero(powers >= 0.98 * powers.max())
        start = plateau[len(plateau) // 2]
        pieces.append(samples[start : start + length])
        powers[max(0, start - length // 2) : start + length // 2] = -1
    return pieces


def _embed_mixtures(embedder: Embedder, examples: Sequence[AudioSpan], backgrounds: Sequence[np.ndarray]) -> np.ndarray:
    """Return (mixtures, size): the vectors of the examples' pieces over `backgrounds`, at random times and levels."""
    front_end, rng, length = embedder.front_end, np.random.default_rng(0), len(backgrounds[0])
    rate, means = front_end.sample_rate, list[np.ndarray]()
    for example in examples:
        pieces = _cut_pieces(_resample(example, rate), length)
        for index in range(max(_MIXTURE_COUNT // len(examples), _MIN_MIXTURES_PER_PIECE * len(pieces))):
            piece, background = pieces[index % len(pieces)], backgrounds[len(means) % len(backgrounds)]
            power_ratio = compute_active_power(piece, rate) / (np.mean(np.square(background)) or np.inf)
            mixture = background * np.float32(np.sqrt(power_ratio) * 10 ** (-rng.uniform(*_SNR_RANGE_DB) / 20))
            start = rng.integers(length - len(piece) + 1)
            mixture[start : start + len(piece)] += piece
            means.append(extract(mixture, rate, front_end, encoder_graph=embedder.graph).mean(axis=0))
    return embedder.normalize(np.reshape(means, (len(means), front_end.size)))


def _read_backgrounds(sample: ArchiveSample, rate: int) -> list[np.ndarray]:
    backgrounds = []
    for position in np.random.default_rng(0).permutation(len(sample.windows))[:_MIXTURE_COUNT]:
        entry, window = sample.windows[position]
        onset = window * HOP_SECONDS
        span = read_span(entry.recording, onset, min(onset + WINDOW_SECONDS, entry.duration))
        backgrounds.append(np.resize(_resample(span, rate), round(WINDOW_SECONDS * rate)))
    return backgrounds


def find_matches(
    index: EmbeddingIndex,
    entries: Sequence[Entry],
    examples: Sequence[AudioSpan],
    counterexamples: Sequence[AudioSpan],
    count: int,
) -> list[Match]:
    """Return the `count` spans of `entries` that most resemble `examples` and not `counterexamples`, the best first."""
    sample = ArchiveSample(index, entries)
    backgrounds = _read_backgrounds(sample, index.embedder.front_end.sample_rate)
    positives, negatives = (
        _embed_mixtures(index.embedder, spans, backgrounds) for spans in (examples, counterexamples)
    )
    selection = MatchSelection(count)
    search_index(index, entries, [Search(sample.fit_ranker(positives, negatives), [selection])])
    return selection.get_matches()
