"""What the transformer encoders share."""

from collections.abc import Iterable
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from sed.features.config import EMBEDDING_LAYER_COUNT


def select_layers(depth: int) -> tuple[int, ...]:
    """Return up to four evenly spaced layers, counted from 1, in the lower two thirds of an encoder.

    The upper layers specialize in the pretraining task, cost time, and add little for other sounds.
    """
    step = max(1, 2 * depth // 3 // EMBEDDING_LAYER_COUNT)
    return tuple(range(step, depth + 1, step))[:EMBEDDING_LAYER_COUNT]


class TruncatedEncoder(nn.Module):
    """An encoder whose embedding concatenates the layer-normalized hidden states after each of `layers`.

    Attributes:
        band_count: The mel bands of a `log_mel` input.
        weights_digest: Identifies a published checkpoint in a local directory.
    """

    input_name: ClassVar[Literal["log_mel", "waveform"]]
    layers: tuple[int, ...]
    band_count = 80
    weights_digest = ""

    def create_example_input(self, seconds: float) -> Tensor:
        """Return a seeded random input of that length."""
        raise NotImplementedError

    def run_layers(self, blocks: Iterable[nn.Module], hidden: Tensor) -> Tensor:
        """Pass (batch, tokens, width) through `blocks`, and return (batch, tokens, layers * width)."""
        outputs, width = [], [int(hidden.shape[-1])]
        for number, block in enumerate(blocks, 1):
            hidden = block(hidden, None)
            if number in self.layers:
                outputs.append(layer_norm(hidden, width))
        return torch.cat(outputs, dim=2)
