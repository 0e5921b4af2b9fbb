"""Whisper's encoder without padding to 30 s, truncated after the last layer that is used."""

import hashlib
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import gelu
from transformers import WhisperModel

from sed.export.encoders.base import TruncatedEncoder, select_layers


class TruncatedWhisper(TruncatedEncoder):
    """Maps Whisper's log-mel input (1, bands, frames) to embeddings (1, frames / 2, size)."""

    input_name = "log_mel"

    def __init__(self, directory: Path) -> None:
        super().__init__()
        model = WhisperModel.from_pretrained(directory, use_safetensors=True, dtype=torch.float32, decoder_layers=0)
        self.encoder, self.layers = model.encoder, select_layers(model.config.encoder_layers)
        self.band_count = model.config.num_mel_bins
        self.weights_digest = hashlib.sha256(self.encoder.conv1.weight.detach().numpy().tobytes()).hexdigest()[:16]
        del self.encoder.layers[max(self.layers) :]

    def create_example_input(self, seconds: float) -> Tensor:
        generator = torch.Generator().manual_seed(0)
        return torch.rand(1, self.band_count, round(100 * seconds), generator=generator) * 2 - 0.75

    def forward(self, log_mel: Tensor) -> tuple[Tensor]:
        hidden = gelu(self.encoder.conv2(gelu(self.encoder.conv1(log_mel)))).transpose(1, 2)
        hidden = hidden + self.encoder.embed_positions.weight[: hidden.shape[1]]
        return (self.run_layers(self.encoder.layers, hidden),)
