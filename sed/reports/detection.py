"""The plot of one recording: its spectrogram, scores and events."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MultipleLocator

from sed.audio.reading import open_audio
from sed.audio.resampling import Resampler
from sed.features.config import LOG_MEL_BAND_COUNT, FrequencyRange, FrontEnd
from sed.features.logmel import LogMelExtractor, create_spectrogram
from sed.inference.detector import Analysis
from sed.reports.style import COLORS, open_figure

_MAX_COLUMNS = 1500
_CLOCK_AXIS_SECONDS = 600  # from this duration on, the time axis shows h:mm:ss


def plot_detection(
    source: Path | bytes,
    title: str,
    analysis: Analysis,
    channel: int | None,
    image_format: str,
    frequency_range: FrequencyRange,
) -> bytes:
    """Return an image of a recording's spectrogram above the scores and events of each class.

    Args:
        source: The audio file, which is decoded again.
        title: Shown above the spectrogram.
        analysis: The detector's result, with scores.
        channel: The channel that was analyzed, counted from 1, or None for all.
        image_format: `png`, `svg` or `pdf`.
        frequency_range: The detector's, which the spectrogram shows.
    """
    assert analysis.scores is not None
    front_end = FrontEnd(name="logmel", frequency_range=frequency_range)
    scores_height = 0.3 * len(analysis.scores.classes)
    with TemporaryDirectory() as directory:
        path = Path(directory, f"plot.{image_format}")
        with open_figure(path, 12, 3.2 + scores_height) as figure:
            top, bottom = figure.subplots(2, sharex=True, height_ratios=[2.4, scores_height])
            spectrogram = _compute_spectrogram(source, analysis.seconds, channel, front_end)
            _draw_spectrogram(top, spectrogram, analysis.seconds, create_spectrogram(front_end).edges[1:-1])
            top.set_title(title.encode(errors="replace").decode()[-120:], loc="left")
            _draw_scores(bottom, analysis)
        return path.read_bytes()


def _compute_spectrogram(source: Path | bytes, seconds: float, channel: int | None, front_end: FrontEnd) -> np.ndarray:
    """Return (columns, bands) in dB relative to the peak, max-pooled block by block in constant memory."""
    frame_count, first_frame = max(1, int(seconds * front_end.frame_rate)), 0
    column_count = min(_MAX_COLUMNS, frame_count)
    spectrogram = np.full((column_count, LOG_MEL_BAND_COUNT), 1e-20, np.float32)
    with open_audio(source) as audio:
        selection, channels = (slice(None), audio.channels) if channel is None else (slice(channel - 1, channel), 1)
        resampler, extractor = (
            Resampler(audio.rate, channels, front_end.sample_rate),
            LogMelExtractor(channels, front_end),
        )
        for block in audio.blocks:
            powers = extractor.compute_power(resampler.push(np.ascontiguousarray(block[:, selection])))
            columns = np.arange(first_frame, first_frame + len(powers)) * column_count // frame_count
            np.maximum.at(spectrogram, np.minimum(columns, column_count - 1), powers)
            first_frame += len(powers)
    return 10 * np.log10(spectrogram / max(float(spectrogram.max()), 1e-10))


def _draw_spectrogram(axes: Axes, spectrogram: np.ndarray, seconds: float, centers: np.ndarray) -> None:
    axes.imshow(
        spectrogram.T,
        "magma",
        aspect="auto",
        origin="lower",
        extent=(0, seconds, 0, LOG_MEL_BAND_COUNT),
        vmin=-70,
        vmax=0,
    )
    kilohertz = np.array([float(f"{value / 1000:.2g}") for value in centers[6::14]])
    positions = np.interp(kilohertz * 1000, centers, np.arange(LOG_MEL_BAND_COUNT) + 0.5)
    axes.set_yticks(positions, [f"{value:g} kHz" for value in kilohertz])


def _draw_scores(axes: Axes, analysis: Analysis) -> None:
    scores, seconds = analysis.scores, analysis.seconds
    assert scores is not None
    starts = np.arange(0, len(scores.times), math.ceil(len(scores.times) / _MAX_COLUMNS))
    times, values = scores.times[starts], np.maximum.reduceat(scores.values, starts)
    for row, label in enumerate(scores.classes):
        axes.fill_between(times, row + 0.42, row + 0.42 - 0.84 * values[:, row], color=COLORS[5], linewidth=0)
        spans = [(event.onset, event.offset - event.onset) for event in analysis.events if event.label == label]
        axes.broken_barh(spans, (row - 0.42, 0.84), facecolor=COLORS[1] + "30", edgecolor=COLORS[1])
    axes.set_yticks(range(len(scores.classes)), [label[:40] for label in scores.classes])
    axes.set(xlim=(0, seconds), ylim=(len(scores.classes) - 0.5, -0.5), xlabel="Time (s)")
    axes.set_title("Scores from 0 to 1 (blue) and events (boxes)", loc="left", fontsize=9)
    if seconds >= _CLOCK_AXIS_SECONDS:
        intervals = (minutes for minutes in (2, 5, 15, 30, 60, 180) if seconds <= 600 * minutes)
        axes.xaxis.set_major_locator(MultipleLocator(60 * next(intervals, 1440 * (seconds // 864_000 + 1))))
        axes.xaxis.set_major_formatter(FuncFormatter(_format_clock_time))
        axes.set_xlabel("Time")


def _format_clock_time(seconds: float, _: int) -> str:
    return f"{int(seconds // 3600)}:{int(seconds // 60 % 60):02}:{int(seconds % 60):02}"
