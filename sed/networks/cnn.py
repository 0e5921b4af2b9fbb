"""A VGG-style CNN: each stage has two convolutions, max pooling and dropout."""

from itertools import pairwise
from typing import ClassVar

from torch import nn

from sed.networks.config import SearchSpace
from sed.networks.layers import COMMON_SEARCH_SPACE, ConvolutionalConfig, ConvolutionalNetwork


class CNNConfig(ConvolutionalConfig):
    search_space: ClassVar[SearchSpace] = {
        "layers": (2, 4),
        "width": (16, 48),
        "activation": ("relu", "elu", "tanh"),
        **COMMON_SEARCH_SPACE,
    }

    def build(self, feature_count: int, class_count: int) -> ConvolutionalNetwork:
        body = nn.Sequential()
        for in_channels, channels in pairwise([1, *(self.width << depth for depth in range(self.layers))]):
            body.extend([*self.create_convolution(in_channels, channels), *self.create_convolution(channels, channels)])
            body.extend([nn.MaxPool2d(2, ceil_mode=True), nn.Dropout(1 - self.keep)])
        return ConvolutionalNetwork(body, feature_count, class_count, dropout=0)


CONFIG = CNNConfig
