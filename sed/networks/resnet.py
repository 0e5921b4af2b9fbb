"""A small residual network. It downsamples before each stage instead of after it, which needs 4 times less compute."""

from itertools import pairwise
from typing import ClassVar

from torch import Tensor, nn

from sed.networks.config import SearchSpace
from sed.networks.layers import ConvolutionalConfig, ConvolutionalNetwork


class ResidualBlock(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class ResNetConfig(ConvolutionalConfig):
    search_space: ClassVar[SearchSpace] = {
        "width": (16, 48),
        "keep": (0.6, 1),
        "learning_rate": (1.5e-3, 8e-3),
        "weight_decay": (0.02, 0.3),
    }

    def build(self, feature_count: int, class_count: int) -> ConvolutionalNetwork:
        band_stride = max(2, round(feature_count / 48))
        stride = (2, band_stride)
        stem = nn.Conv2d(1, self.width, (5, 2 * band_stride + 1), stride, padding=stride, bias=not self.batch_norm)
        body = nn.Sequential(stem, *self.create_activation(nn.BatchNorm2d(self.width)))
        for in_channels, channels in pairwise(self.width << depth for depth in range(self.layers + 1)):
            body.extend(self.create_convolution(in_channels, channels, stride=2))
            body.append(ResidualBlock(*self.create_convolution(channels, channels)))
        return ConvolutionalNetwork(body, feature_count, class_count, dropout=1 - self.keep)


CONFIG = ResNetConfig
