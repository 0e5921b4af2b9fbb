"""Background models: embeddings of everyday sounds, which a detector is trained to reject."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from sed.errors import SedError
from sed.features.config import EncoderConfig
from sed.files import REGISTRY_DIRECTORY

WINDOW_FRAMES = 50  # over which embeddings are averaged
MAX_BYTES = 256 << 20


@dataclass(frozen=True)
class BackgroundModel:
    """Cluster centers of embeddings that were averaged over `WINDOW_FRAMES`.

    Attributes:
        means: Float32 (components, size).
        groups: (components,) indices into `group_names`. Components of one group come from the same sounds.
    """

    means: np.ndarray
    groups: np.ndarray
    group_names: tuple[str, ...]

    def serialize(self) -> bytes:
        """Return the model as safetensors, with the means quantized to 8 bits."""
        center = self.means.mean(axis=0)
        scale = np.abs(self.means - center).max(axis=0) / 127 + 1e-12
        arrays = {
            "codes": np.round((self.means - center) / scale).astype(np.int8),
            "center": center,
            "scale": scale.astype(np.float32),
            "groups": self.groups.astype(np.int32),
            "group_names": np.frombuffer(json.dumps(self.group_names).encode(), np.uint8),
        }
        return safetensors.numpy.save(arrays)

    @classmethod
    def deserialize(cls, content: bytes) -> BackgroundModel:
        """Read the result of `serialize`."""
        arrays = safetensors.numpy.load(content)
        names = tuple(json.loads(arrays["group_names"].tobytes()))
        return cls(arrays["codes"] * arrays["scale"] + arrays["center"], arrays["groups"], names)

    def drop_groups(self, names: Sequence[str]) -> BackgroundModel:
        """Return the model without the components of some groups."""
        kept = ~np.isin(np.array(self.group_names)[self.groups], names)
        return BackgroundModel(self.means[kept], self.groups[kept], self.group_names)


def average_windows(frames: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the mean of (frames, size) over the `WINDOW_FRAMES` before each of `ends`, cut at the array's bounds."""
    windows = [frames[max(0, end - WINDOW_FRAMES) : end] for end in ends]
    return np.array([window.mean(axis=0, dtype=np.float32) for window in windows], np.float32).reshape(
        len(ends), frames.shape[1]
    )


def fit_background_model(embeddings: Mapping[str, Sequence[np.ndarray]], component_count: int) -> BackgroundModel:
    """Cluster each group's sounds by k-means. A group's components grow with the square root of its length.

    Args:
        embeddings: For each group, the (frames, size) of its sounds.
        component_count: The approximate total of components.
    """
    from sklearn.cluster import KMeans

    windows = [
        np.vstack([average_windows(frames, np.arange(WINDOW_FRAMES, len(frames) + 1, 15)) for frames in sounds])
        for sounds in embeddings.values()
    ]
    deviation, weights = np.vstack(windows).std(axis=0), np.sqrt([len(group) for group in windows])
    means = []
    for group, weight in zip(windows, weights, strict=True):
        count = min(len(group), max(2, round(component_count * weight / weights.sum())))
        means.append(
            KMeans(count, n_init=1, max_iter=20, random_state=0).fit(group / deviation).cluster_centers_ * deviation
        )
    groups = np.repeat(np.arange(len(means)), [len(group) for group in means])
    return BackgroundModel(np.vstack(means).astype(np.float32), groups, tuple(embeddings))


def read_background(name: str, encoder: EncoderConfig) -> bytes:
    """Return a serialized model for the value of `--background`. It is empty for `none`, or if none is bundled.

    Raises:
        SedError: If a file is named that is no background model of this encoder's size.
    """
    if name in ("auto", "none"):
        path = REGISTRY_DIRECTORY / "backgrounds" / f"{encoder.name}.safetensors"
        return path.read_bytes() if name == "auto" and path.is_file() else b""
    try:
        if Path(name).stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MB")
        model = BackgroundModel.deserialize(content := Path(name).read_bytes())
        if model.means.shape != (len(model.groups), encoder.size):
            raise ValueError(f"its embeddings do not have the {encoder.size} values of {encoder.name}")
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise SedError(f"{name}: not a usable background model: {error}") from None
    return content
