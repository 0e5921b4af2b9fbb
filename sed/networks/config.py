"""Base classes of network configs. They do not import torch, so neither does a network that is fitted without it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from sed.config import Config

if TYPE_CHECKING:
    from sed.features.background import BackgroundModel
    from sed.features.config import FrontEnd
    from sed.networks.base import ClassifierNetwork, DetectorNetwork

Arrays = dict[str, np.ndarray]
SearchSpace = Mapping[str, tuple[Any, ...] | None]


class Sampling(Enum):
    """How a search samples a numeric setting, as in `Annotated[int, Sampling.LOG]`. The default is a uniform range."""

    LOG = auto()
    CHOICE = auto()


class NetworkConfig(Config):
    """The settings of one network. Each field becomes a recipe setting and a command-line option.

    Attributes:
        search_space: The default (low, high) or choices of each searched setting, the optimizer's included.
        ignored_settings: General recipe settings that have no effect on this network. Recipes reject them.
    """

    search_space: ClassVar[SearchSpace] = {}
    ignored_settings: ClassVar[frozenset[str]] = frozenset()


@dataclass(frozen=True)
class TrainingWindows:
    """Mean embeddings of windows of the training data.

    Attributes:
        means: Float32 (windows, features).
        targets: Float32 (windows, classes) from 0 to 1, and NaN where a class is unknown.
        has_onsets: (classes,) whether a class has strong labels, as opposed to tags alone.
        recorded_seconds: (classes,) the labelled time in unmixed recordings, or 0 if a class occurs in none.
    """

    means: np.ndarray
    targets: np.ndarray
    has_onsets: np.ndarray
    recorded_seconds: np.ndarray
    background: BackgroundModel | None


class DetectorConfig(NetworkConfig):
    """A frame-level network that is trained by gradient descent.

    Attributes:
        training_only_settings: Fields that do not affect inference. They are not stored in the model's architecture,
            so fine-tuning may change them.
        uses_windows: Whether the network's `fit_windows` is called before the first epoch. It can then learn from tags.
        ensembles_folds: Whether the stored network takes in the validation folds' networks, through `add_member`.
            Their last epochs are then kept.
        min_event_logit: No event threshold is set below this logit.
    """

    training_only_settings: ClassVar[frozenset[str]] = frozenset()
    uses_windows: ClassVar[bool] = False
    ensembles_folds: ClassVar[bool] = False
    min_event_logit: ClassVar[float] = -np.inf

    stride: int = Field(4, ge=1, le=25, description="Feature frames in each step of the network.")

    @property
    def delay_steps(self) -> int:
        """The look-ahead: the output at step `t + delay_steps` is trained on, and reported as, step `t`."""
        return 0

    @abstractmethod
    def build(self, feature_count: int, class_count: int) -> DetectorNetwork:
        """Return a randomly initialized network."""

    def get_data_defaults(self, front_end: FrontEnd, *, has_recordings: bool) -> dict[str, Any]:
        """Return the settings that suit the data, for those that the user left out. They are not searched."""
        return {}

    def estimate_step_memory(self, feature_count: int) -> int:
        """Return roughly how many floats training holds for each step of each sequence. It limits the batch size."""
        return 3 * self.stride * feature_count

    def get_architecture(self) -> dict[str, Any]:
        """Return the fields that a model file stores."""
        return self.model_dump(exclude=set(self.training_only_settings))


class ClassifierConfig(NetworkConfig):
    """A clip-level network that is trained by gradient descent."""

    @abstractmethod
    def build(self, feature_count: int, class_count: int) -> ClassifierNetwork:
        """Return a randomly initialized network."""


@dataclass(frozen=True)
class TrainingClips:
    """The training clips of one fold.

    Attributes:
        read_frames: Maps an element of `indices` to that clip's standardized float32 (frames, features).
        indices: (clips,) indices into the feature store.
        labels: (clips,) class indices.
        class_count: The number of classes.
    """

    read_frames: Callable[[int], np.ndarray]
    indices: np.ndarray
    labels: np.ndarray
    class_count: int


class EstimatorConfig(NetworkConfig):
    """A clip classifier that is fitted in one call on the CPU, without epochs.

    Attributes:
        refits_on_validation: Whether the model that scores a fold's held-out clips is refitted with its inner clips.
    """

    refits_on_validation: ClassVar[bool] = False

    @abstractmethod
    def fit(self, clips: TrainingClips, rng: np.random.Generator) -> ClassifierNetwork | Arrays:
        """Return a network, which is exported to ONNX and given whole clips, or the arrays of a built-in scorer."""
