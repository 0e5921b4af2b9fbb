"""A pretrained encoder under ONNX Runtime, applied to one window of audio at a time."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache

import numpy as np

from sed.errors import SedError
from sed.features.config import FrontEnd
from sed.features.mel import MelSpectrogram, compute_slaney_edges, create_hann_window
from sed.onnx_sessions import create_session
from sed.parallel import get_cpu_count

_WINDOW_FRAMES = 1.25  # the length of Whisper's FFT window, in embedding frames
_NATIVE_HIGH_HZ = 8000
_DYNAMIC_RANGE = 1e-8
_PEAK_INPUT = 1.25  # the value that Whisper's input has at the peak of loud speech
_SILENCE_POWER = 1e-14
_WAVEFORM_PEAK = 0.5


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    """Return the pool that all encoders share, so that concurrent files together use each core once."""
    return ThreadPoolExecutor(get_cpu_count())


class Encoder:
    """Embeds windows of audio. Each window is normalized to its own peak, and no state is kept between windows.

    Attributes:
        margin: The samples that a window needs before its first frame's center, and after its last frame.
        fixed_frame_count: The frames of a window if the graph accepts only one length, or else 0.
    """

    def __init__(self, front_end: FrontEnd, graph: bytes) -> None:
        assert front_end.encoder is not None
        self._config, self._hop_length = front_end.encoder, front_end.hop_length
        self._session = create_session(graph, use_gpu=True)
        self._input_name = self._session.get_inputs()[0].name
        self.margin = round(_WINDOW_FRAMES * self._hop_length / 2)
        self.fixed_frame_count = -(-self._config.input_length // self._hop_length)
        # Whisper's bands, stretched so that its 8 kHz is the top of the range.
        low, high = front_end.frequency_range
        stretch = high / _NATIVE_HIGH_HZ
        edges = compute_slaney_edges(low / stretch, _NATIVE_HIGH_HZ, self._config.band_count) * stretch
        window = create_hann_window(2 * self.margin)
        self._spectrogram = MelSpectrogram(front_end.sample_rate, window, self._hop_length // 2, edges, unit_area=True)

    def compute_power(self, window: np.ndarray) -> np.ndarray:
        """Return the mel power (2 * frames, bands) of a window of (samples, channels) with both margins."""
        signal = np.ascontiguousarray(window.T)
        return self._spectrogram.compute_power(signal - signal.mean(axis=1, keepdims=True))[:-1]

    def embed(self, window: np.ndarray) -> np.ndarray:
        """Return float32 (frames, size) for float32 (frames * hop_length + 2 * margin, channels)."""
        frame_count = (len(window) - 2 * self.margin) // self._hop_length
        if self._config.input_name == "log_mel":
            power = self.compute_power(window)
            relative = np.maximum(power / (power.max() + _SILENCE_POWER), _DYNAMIC_RANGE)
            values = np.log10(relative.T) / 4 + _PEAK_INPUT
        else:
            values = max(window[self.margin : -self.margin].T, key=np.var)[: self._config.input_length or None]
            values = values - values.mean()
            values *= _WAVEFORM_PEAK / (np.abs(values).max() + _SILENCE_POWER**0.5)
        try:
            output = self._session.run(None, {self._input_name: np.ascontiguousarray(values[None], np.float32)})[0]
            output = output.reshape(-1, self._config.size)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            raise SedError(f"the encoder {self._config.name} failed on {frame_count} frames: {error}") from None
        if len(output) == frame_count:
            return output
        return output[(2 * np.arange(frame_count) + 1) * len(output) // (2 * frame_count)]

    def embed_all(self, windows: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the embeddings of each window, computed on all cores.

        Windows are not batched: dynamic quantization would make each one's values depend on the others.
        """
        return _get_thread_pool().map(self.embed, windows) if len(windows) > 1 else map(self.embed, windows)


@lru_cache(maxsize=4)
def get_encoder(front_end: FrontEnd, graph: bytes) -> Encoder:
    """Return the shared `Encoder` of a front end and its graph."""
    return Encoder(front_end, graph)


def slice_reflected(samples: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return `samples[start:stop]` of (samples, channels), mirrored at both ends where the bounds lie outside."""
    if start >= 0 and stop <= len(samples):
        return samples[start:stop]
    before, samples = max(0, -start), samples[:stop]
    return np.pad(samples, ((before, max(0, stop - len(samples))), (0, 0)), "symmetric")[start + before : stop + before]
