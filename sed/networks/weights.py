"""Serialization of a detector's weights, for fine-tuning."""

from collections.abc import Sequence

import safetensors.torch

from sed.networks.base import DetectorNetwork


def serialize_weights(network: DetectorNetwork) -> bytes:
    """Return the state dict as safetensors, with matrices in float16, which is precise enough for fine-tuning."""
    tensors = {name: values.half() if values.ndim > 1 else values for name, values in network.state_dict().items()}
    return safetensors.torch.save({name: values.cpu().contiguous() for name, values in tensors.items()})


def load_pretrained_weights(
    network: DetectorNetwork, classes: Sequence[str], weights: bytes, pretrained_classes: Sequence[str]
) -> None:
    """Load serialized `weights` into `network`, matching output rows by class name. Rows of new classes are zero."""
    tensors = safetensors.torch.load(weights)
    for name, rows in network.output.state_dict().items():
        pretrained_rows = tensors[f"output.{name}"]
        for index, label in enumerate(classes):
            rows[index] = pretrained_rows[pretrained_classes.index(label)] if label in pretrained_classes else 0
        tensors[f"output.{name}"] = rows
    network.load_state_dict(tensors)
