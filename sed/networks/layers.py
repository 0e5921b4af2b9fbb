"""Settings and layers that several clip classifiers share."""

from typing import Annotated, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from sed.networks.base import ClassifierNetwork
from sed.networks.config import ClassifierConfig, Sampling, SearchSpace

_ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU, "tanh": nn.Tanh}
_MAX_CHANNELS = 4096

# The hyperparameters that Li et al. (2017) tune.
COMMON_SEARCH_SPACE: SearchSpace = {
    "keep": (0.5, 0.95),
    "learning_rate": (5e-4, 8e-3),
    "batch_norm": (True, False),
    "muon": (True, False),
}


class LayerStackConfig(ClassifierConfig):
    layers: int = Field(3, ge=1, le=8, description="Dense or GRU layers, or stages of convolutions.")
    width: Annotated[int, Sampling.LOG] = Field(
        32, ge=1, le=4096, description="Units in a layer, or channels of the first convolution."
    )
    batch_norm: bool = Field(True, description="Normalize each layer's outputs over the batch.")
    keep: float = Field(0.9, gt=0, le=1, description="Keep probability of dropout.")


class FeedForwardConfig(LayerStackConfig):
    activation: Literal["relu", "elu", "tanh"] = Field("relu", description="relu, elu or tanh.")

    def create_activation(self, norm: nn.Module) -> list[nn.Module]:
        """Return the layers that follow a linear layer: `norm` if `batch_norm` is set, and the activation."""
        activation = _ACTIVATIONS[self.activation]()
        return [norm, activation] if self.batch_norm else [activation]


class ConvolutionalConfig(FeedForwardConfig):
    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        if self.width << self.layers > _MAX_CHANNELS:
            raise ValueError(f"channels double at each stage and may reach {_MAX_CHANNELS}; lower width or layers")
        return self

    def create_convolution(self, in_channels: int, out_channels: int, stride: int = 1) -> list[nn.Module]:
        """Return a padded 3-by-3 convolution with its normalization and activation."""
        convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=not self.batch_norm)
        return [convolution, *self.create_activation(nn.BatchNorm2d(out_channels))]


class ConvolutionalNetwork(ClassifierNetwork):
    """A 2-D convolutional `body`, mean plus max pooling over time, and a linear layer over channels and bands."""

    is_quantizable: ClassVar[bool] = True

    def __init__(self, body: nn.Sequential, feature_count: int, class_count: int, dropout: float) -> None:
        super().__init__()
        self.body, self.head = body.to(memory_format=torch.channels_last), nn.Dropout(dropout)
        with torch.no_grad():
            _, channels, _, bands = body.eval()(torch.zeros(1, 1, 1, feature_count)).shape
        self.output = nn.Linear(channels * bands, class_count)

    def forward(self, x: Tensor) -> Tensor:
        x = self.body(x[:, None].contiguous(memory_format=torch.channels_last))
        return self.output(self.head((x.mean(dim=2) + x.amax(dim=2)).flatten(1)))[:, None]
