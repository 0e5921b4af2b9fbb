"""Frame embeddings of a stream, from windows that are fixed on its sample clock."""

import numpy as np

from sed.errors import SedError
from sed.features.config import FrontEnd
from sed.features.encoder import get_encoder, slice_reflected

_BLOCK_FRAMES = 32  # that each window contributes, at a time scale of 1
_CONTEXT_FRAMES = 4  # that it also attends to on each side


def get_block_layout(front_end: FrontEnd) -> tuple[int, int]:
    """Return the frames that each window contributes, and the frames of context after them."""
    factor = max(1, round(front_end.time_scale))
    return _BLOCK_FRAMES * factor, _CONTEXT_FRAMES * factor


class EmbeddingExtractor:
    """Emits a block of frames once its window is complete, so the embeddings do not depend on the chunk sizes."""

    def __init__(self, channel_count: int, front_end: FrontEnd, graph: bytes) -> None:
        self._front_end, self._encoder = front_end, get_encoder(front_end, graph)
        self._block_frames, self._future_frames = get_block_layout(front_end)
        if fixed_count := self._encoder.fixed_frame_count:
            self._future_frames = min(self._future_frames, fixed_count // 4)
            self._block_frames = min(self._block_frames, fixed_count - self._future_frames)
        self.state: dict[str, np.ndarray] = {
            "pending": np.zeros((0, channel_count), np.float32),
            "counts": np.zeros(2, np.int64),  # the stream index of the first pending sample, and the frames emitted
        }

    def push(self, samples: np.ndarray) -> np.ndarray:
        self.state["pending"] = np.concatenate([self.state["pending"], samples])
        available = (self._count_samples() - self._encoder.margin) // self._front_end.hop_length - 1
        return self._emit(max(0, available - self._future_frames) // self._block_frames * self._block_frames)

    def flush(self) -> np.ndarray:
        return self._emit(self._front_end.count_frames(self._count_samples()))

    def _count_samples(self) -> int:
        return int(self.state["counts"][0]) + len(self.state["pending"])

    def _get_past_frames(self, frame_count: int) -> int:
        fixed_count = self._encoder.fixed_frame_count
        return fixed_count - frame_count - self._future_frames if fixed_count else self._future_frames

    def _get_frame_center(self, frame: int) -> int:
        """Return the index in `pending` of the sample at the center of a frame."""
        return (frame + 1) * self._front_end.hop_length - int(self.state["counts"][0])

    def _emit(self, stop_frame: int) -> np.ndarray:
        """Return the frames up to `stop_frame`, and drop the samples that no later window needs."""
        pending, margin, windows, kept = self.state["pending"], self._encoder.margin, [], []
        if not -margin <= self._get_frame_center(int(self.state["counts"][1])) <= len(pending) + 2 * margin:
            raise SedError("the state is damaged: its sample and frame counts disagree")
        for first in range(int(self.state["counts"][1]), stop_frame, self._block_frames):
            frame_count = min(self._block_frames, stop_frame - first)
            past = self._get_past_frames(frame_count)
            start, stop = map(self._get_frame_center, (first - past, first + frame_count + self._future_frames))
            windows.append(slice_reflected(pending, start - margin, stop + margin))
            kept.append(slice(past, past + frame_count))
        if not windows:
            return np.zeros((0, self._front_end.size), np.float32)
        frames = [output[part] for output, part in zip(self._encoder.embed_all(windows), kept, strict=True)]
        dropped = max(0, self._get_frame_center(stop_frame - self._get_past_frames(1)) - margin)
        self.state["pending"] = pending[dropped:]
        self.state["counts"][:] = self.state["counts"][0] + dropped, stop_frame
        return np.concatenate(frames)


def embed_clip(samples: np.ndarray, front_end: FrontEnd, graph: bytes) -> np.ndarray:
    """Summarize a clip by the statistics of its embeddings, from windows of up to 250 frames.

    Args:
        samples: Float32 (samples, channels) at the front end's rate.
        front_end: A front end with an encoder.
        graph: The encoder's ONNX graph.

    Returns:
        Float32 (2, size): the mean, weighted towards loud frames, and the standard deviation over the frames
        within 48 dB of the loudest.
    """
    encoder, hop_length = get_encoder(front_end, graph), front_end.hop_length
    total_frames = max(_BLOCK_FRAMES, len(samples) // hop_length)
    window_count = -(-total_frames // (encoder.fixed_frame_count or 250))
    window_frames = encoder.fixed_frame_count or total_frames // window_count
    starts = np.linspace(0, max(0, total_frames - window_frames), window_count).astype(int) * hop_length
    samples = np.pad(samples, ((0, max(0, total_frames * hop_length - len(samples))), (0, 0)))
    windows = [
        slice_reflected(samples, start - encoder.margin, start + window_frames * hop_length + encoder.margin)
        for start in starts
    ]
    peaks = np.array([encoder.compute_power(window).reshape(window_frames, -1).max(axis=1) for window in windows])
    peaks = (peaks + 1e-30) / (peaks.max() + 1e-30)
    weights, is_active = peaks**0.25 / (peaks**0.25).sum(), peaks > 10**-4.8
    weighted_sum, active_sum, square_sum = np.zeros((3, front_end.size))
    for embeddings, window_weights, active in zip(encoder.embed_all(windows), weights, is_active, strict=True):
        weighted_sum += window_weights @ embeddings
        active_sum += embeddings[active].sum(axis=0)
        square_sum += np.square(embeddings[active]).sum(axis=0)
    variance = square_sum / is_active.sum() - (active_sum / is_active.sum()) ** 2
    return np.stack([weighted_sum, np.sqrt(np.maximum(variance, 0))], dtype=np.float32, casting="same_kind")
