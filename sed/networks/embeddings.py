"""Selecting layers of a pretrained encoder's embedding."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from sed.features.config import EMBEDDING_LAYER_COUNT

ALL_LAYERS = "1,2,3,4"


def _join_layers(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).replace(" ", "")


EmbeddingLayers = Annotated[
    str,
    Field(pattern=r"^[1-4](,[1-4]){0,3}$", description="Which of the encoder's four cached layers to use, as in 2,4."),
    BeforeValidator(_join_layers),
]


def select_layer_slices(layers: str, size: int) -> list[slice]:
    """Return the parts of an embedding of `size` values that belong to some `layers`."""
    bounds = [size * index // EMBEDDING_LAYER_COUNT for index in range(EMBEDDING_LAYER_COUNT + 1)]
    return [slice(bounds[layer - 1], bounds[layer]) for layer in map(int, layers.split(","))]
