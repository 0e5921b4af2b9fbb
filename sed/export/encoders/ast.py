"""The Audio Spectrogram Transformer (AST), with its filter bank inside the graph and no padding."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv1d, pad
from transformers import ASTFeatureExtractor, ASTModel
from transformers.audio_utils import mel_filter_bank

from sed.export.encoders.base import TruncatedEncoder, select_layers

_SAMPLE_RATE, _WINDOW, _HOP, _FFT_SIZE = 16_000, 400, 160, 512
_PREEMPHASIS, _POWER_FLOOR = 0.97, float(np.finfo(np.float32).eps)


def _create_dft_kernels() -> Tensor:
    """Return (2 * bins, 1, window): Kaldi's DC removal, pre-emphasis, Hann window and DFT as one linear map."""
    frames = np.eye(_WINDOW) - 1 / _WINDOW
    frames = frames - _PREEMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
    spectra = np.fft.rfft(frames * np.hanning(_WINDOW), _FFT_SIZE).T
    return torch.tensor(np.vstack([spectra.real, spectra.imag])[:, None], dtype=torch.float32)


class TruncatedAst(TruncatedEncoder):
    """Maps a waveform (1, samples) at 16 kHz to embeddings (1, time patches, size), averaged over frequency."""

    input_name = "waveform"
    dft_kernels: Tensor
    filters: Tensor

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.model = ASTModel.from_pretrained(directory, use_safetensors=True, dtype=torch.float32)
        self.layers, extractor = select_layers(len(self.model.layers)), ASTFeatureExtractor.from_pretrained(directory)
        self._mean: float = extractor.mean if extractor.do_normalize else 0
        self._scale: float = 2 * extractor.std if extractor.do_normalize else 1
        del self.model.layers[max(self.layers) :]
        filters = mel_filter_bank(
            _FFT_SIZE // 2 + 1,
            self.model.config.num_mel_bins,
            20,
            _SAMPLE_RATE // 2,
            _SAMPLE_RATE,
            mel_scale="kaldi",
            triangularize_in_mel_space=True,
        )
        self.register_buffer("dft_kernels", _create_dft_kernels())
        self.register_buffer("filters", torch.tensor(np.vstack([filters, filters]).T[..., None], dtype=torch.float32))

    def create_example_input(self, seconds: float) -> Tensor:
        return torch.rand(1, round(_SAMPLE_RATE * seconds), generator=torch.Generator().manual_seed(0)) - 0.5

    def compute_filter_bank(self, waveform: Tensor) -> Tensor:
        """Return the model's normalized input as (1, bands, frames)."""
        power = conv1d(conv1d(waveform[:, None], self.dft_kernels, stride=_HOP).square(), self.filters)
        return (power.clamp(min=_POWER_FLOOR).log() - self._mean) / self._scale

    def embed_filter_bank(self, bands: Tensor) -> Tensor:
        """Return the embeddings of (1, bands, frames), with the position embeddings of that many frames."""
        embeddings = self.model.embeddings
        row_count, column_count = embeddings.get_shape(self.model.config)
        patches = embeddings.patch_embeddings.projection(bands[:, None]).permute(0, 2, 3, 1)
        positions = embeddings.position_embeddings[:, 2:].reshape(1, row_count, column_count, -1)
        patches = patches + positions[:, :, : patches.shape[2]]
        tokens = torch.cat([embeddings.cls_token, embeddings.distillation_token], dim=1)
        hidden = torch.cat([tokens + embeddings.position_embeddings[:, :2], patches.flatten(1, 2)], dim=1)
        outputs = self.run_layers(self.model.layers, hidden)[:, 2:]
        return outputs.reshape(1, row_count, -1, int(outputs.shape[-1])).mean(dim=1)

    def forward(self, waveform: Tensor) -> tuple[Tensor]:
        # The padding centers the patches on the window, and gives the shortest window a whole patch.
        patch_frames = self.model.embeddings.patch_embeddings.projection.kernel_size[1]
        margin = (_WINDOW + _HOP * (patch_frames - self.model.config.time_stride)) // 2
        return (self.embed_filter_bank(self.compute_filter_bank(pad(waveform, (margin, margin)))),)
