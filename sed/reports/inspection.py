"""The inspection plots of Li et al.: what first layers respond to, and what a GRU does over time."""

from pathlib import Path

import numpy as np
from scipy.signal import savgol_filter

from sed.errors import SedError
from sed.features.clip_store import extract_clip_features
from sed.inference.members import NetworkScorer, standardize_frames
from sed.inference.model_file import ClassifierModel
from sed.reports.style import open_figure

_MAX_FILTERS, _MAX_CELLS, _MAX_FRAMES = 32, 128, 1500


def plot_network_internals(path: Path, model: ClassifierModel, example: Path | None) -> str | None:
    """Plot the first member's activations on `example` if it exports them, or else its first layer's weights.

    Returns:
        The plot's title, or None if there is nothing to plot.
    """
    member, arrays = model.info.members[0], model.members[0]
    if "graph" not in arrays:
        return None
    if (scorer := NetworkScorer(arrays)).has_activations:
        if not example or isinstance(frames := extract_clip_features(member.front_end, example), SedError):
            return None
        frames = standardize_frames(frames[:_MAX_FRAMES], arrays)
        _plot_activations(path, frames, scorer.compute_activations(frames), member.front_end.hop)
        return f"activations on {example.name}"
    weights = arrays["first_layer"].astype(float)
    if weights.ndim == 2:
        _plot_dense_weights(path, weights)
        return "weights of the first layer"
    if weights.ndim == 4:
        _plot_filter_spectra(path, weights[:_MAX_FILTERS, 0])
        return "spectra of the first layer's filters"
    return None


def _plot_dense_weights(path: Path, weights: np.ndarray) -> None:
    spectra = savgol_filter(np.abs(np.fft.rfft(weights)), max(5, weights.shape[1] // 40 | 1), 2)
    order, limit = np.argsort(spectra.argmax(axis=1), kind="stable"), np.percentile(np.abs(weights), 99)
    with open_figure(path, 11, 3.8) as figure:
        left, right = figure.subplots(1, 2, sharey=True)
        figure.colorbar(left.imshow(weights[order], "RdBu_r", aspect="auto", vmin=-limit, vmax=limit))
        figure.colorbar(right.imshow(spectra[order], "magma", aspect="auto", extent=(0, 0.5, len(order) - 0.5, -0.5)))
        left.set(title="Weights", xlabel="Feature", ylabel="Unit, by the peak of its spectrum")
        right.set(title="Their spectra, smoothed by Savitzky-Golay", xlabel="Cycles per feature")


def _plot_filter_spectra(path: Path, weights: np.ndarray) -> None:
    spectra = np.abs(np.fft.fftshift(np.fft.fft2(weights, (33, 33)), axes=(1, 2)))
    spectra, rows = savgol_filter(savgol_filter(spectra, 5, 2, axis=1), 5, 2, axis=2), -(-len(weights) // 8)
    with open_figure(path, 11, 0.6 + 1.3 * rows) as figure:
        panels = figure.subplots(rows, 8, sharex=True, sharey=True).ravel()
        for axes, spectrum in zip(panels, spectra, strict=False):
            axes.imshow(spectrum.T, "magma", origin="lower", extent=(-0.5, 0.5, -0.5, 0.5), vmin=0)
            axes.set(xticks=[-0.4, 0, 0.4], yticks=[-0.4, 0, 0.4])
        for axes in panels[len(spectra) :]:
            axes.set_visible(False)
        figure.supxlabel("Cycles per frame", fontsize=9)
        figure.supylabel("Cycles per band", fontsize=9)


def _plot_activations(path: Path, frames: np.ndarray, cells: np.ndarray, hop: float) -> None:
    with open_figure(path, 11, 6) as figure:
        top, *panels = figure.subplots(3, sharex=True)
        seconds = len(frames) * hop
        top.imshow(frames.T, "magma", aspect="auto", origin="lower", extent=(0, seconds, 0, frames.shape[1]))
        top.set(ylabel="Feature")
        for axes, direction, activations in zip(panels, ("Forward", "Backward"), np.hsplit(cells, 2), strict=True):
            selected = activations[:, np.argsort(-activations.std(axis=0))[:_MAX_CELLS]]
            selected = selected[:, np.argsort(selected.argmax(axis=0))]
            image = axes.imshow(
                selected.T, "RdBu_r", aspect="auto", extent=(0, seconds, 0, selected.shape[1]), vmin=-1, vmax=1
            )
            axes.set(ylabel=f"{direction} cell")
        panels[-1].set(xlabel="Time (s)")
        figure.colorbar(image, ax=panels, label="Activation of the cells that vary most")
