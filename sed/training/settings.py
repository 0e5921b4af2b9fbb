"""The settings of a training and of a search.

A recipe is flat. Its class combines the settings of its task with the config class of its network.
"""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, cast, get_origin

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, TypeAdapter, create_model, field_validator

from sed.audio.samples import MAX_RATE
from sed.config import Config
from sed.features import FeatureName
from sed.features.clips import ClipFeatureName
from sed.features.config import FrequencyRange
from sed.networks.config import ClassifierConfig, DetectorConfig, EstimatorConfig, NetworkConfig, Sampling, SearchSpace
from sed.networks.fusion import FusionConfig
from sed.networks.registry import load_network_config
from sed.synthesis.settings import SceneSettings

DEFAULT_STORAGE = "sqlite:///optuna.db"
SEARCH_EPOCHS = 6


def _parse_list(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip("[]() ").replace(",", " ").split()
    return [value] if isinstance(value, int) else value


def _check_distinct(folds: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(folds)) < len(folds):
        raise ValueError("a fold is named twice")
    return folds


class Schedule(Config):
    """Which trials of a search continue. At least `best` always do.

    In the first fold, one trial in `reduction` continues at each rung; 0 means no rungs. The first rung is at the
    fraction `first_rung` of the epochs, and each later one at `reduction` times the previous.

    `fractions` of the trials continue after the first and the later folds. If it is empty, all that reach `threshold`
    continue after the first fold, and `best` after each later one.
    """

    reduction: Literal[0, 2, 3, 4] = 2
    first_rung: float = Field(1 / 3, gt=0, le=1)
    fractions: tuple[Annotated[float, Field(gt=0, le=1)], ...] = (1 / 3, 1 / 2)
    threshold: float = Field(0.8, ge=0, le=1)
    best: PositiveInt = 2


class DatasetSettings(Config):
    """How DATA is read, and what every front end shares."""

    layout: str | None = Field(None, description="The layouts of DATA, if it is ambiguous; see `sedlab check`.")
    label_column: str | None = Field(None, description="The tables' column of labels, if it is ambiguous.")
    file_column: str | None = Field(None, description="The tables' column of file names, if it is ambiguous.")
    split_version: Annotated[Literal[1, 2], BeforeValidator(int)] = Field(
        2, description="1 gives the folds and mixtures with which studies of format 1 were begun."
    )
    encoder: str | None = Field(
        None, description="A pretrained encoder: whisper-tiny, -base or -small, a hub ID, a directory or a .onnx file."
    )
    frequency_range: Annotated[FrequencyRange | None, BeforeValidator(_parse_list)] = Field(
        None, description="LOW,HIGH in Hz; by default chosen from the labelled sounds."
    )


class DataSettings(DatasetSettings, SceneSettings):
    """What determines a detector's feature store."""

    features: FeatureName = Field("logmel", description="logmel, auditory, thesis (cannot stream) or encoder.")
    time_scale: float = Field(
        0, ge=0, le=4, description="Frames are this many times shorter: 0.25 to 4; 0: by the length of the events."
    )
    background: str = Field("auto", description="With an encoder, the background model: auto, none or a file.")
    whole: bool | None = Field(
        None, description="Ignore the test folds: train, or test, on all of DATA. `evaluate` does so for external data."
    )


class ClipDataSettings(DatasetSettings):
    """What determines a classifier's feature store."""

    features: ClipFeatureName = Field(
        "logmel60", description="mfcc, bimfcc, logmel60, logmel200, smile6k, smile983 or encoder."
    )
    rate: int = Field(
        0, ge=0, le=MAX_RATE, description="Resample clips to this; 0: their median rate, up to 44100 unless needed."
    )


class Optimization(Config):
    """The settings of gradient descent."""

    epochs: int = Field(0, ge=0, le=10_000, description="At most this many; 0: 3 to 12 by the data, or 6 in a search.")
    patience: PositiveInt = Field(6, description="Stop after this many epochs without a better validation score.")
    learning_rate: Annotated[float, Sampling.LOG] = Field(3e-3, gt=0, le=1e6, description="The peak learning rate.")
    muon: bool = Field(True, description="Train the hidden layers with Muon instead of Adam.")
    anneal: bool = Field(True, description="Warm the learning rate up, then lower it to 0 along a cosine.")
    l2: float = Field(0, ge=0, le=1, description="The factor of the L2 term.")
    l1: Annotated[float, Sampling.LOG] = Field(
        0, ge=0, le=1, description="The factor of the L1 term, on the weights that Adam trains."
    )
    weight_decay: float = Field(0.05, ge=0, le=1, description="Decoupled weight decay, as in AdamW.")
    average: float = Field(0, ge=0, le=100, description="Average the weights over this many epochs; 0: do not.")
    masking: float = Field(0.15, ge=0, le=0.5, description="Mask a random band of up to this fraction of the features.")
    batch_size: Annotated[int, Sampling.CHOICE] = Field(
        16, ge=1, le=4096, description="Sequences in a batch; halved until it fits in memory."
    )
    bfloat16: bool = Field(True, description="Multiply in bfloat16 where the processor is faster at it.")


class BaseRecipe(Config):
    """The settings that every recipe has.

    Attributes:
        space: For each searched setting, its (low, high) or its choices.
    """

    task: ClassVar[str]
    network_class: ClassVar[type[NetworkConfig]] = NetworkConfig

    network: str = Field("ldnn", description="The network, by name.")
    folds: Annotated[tuple[int, ...], BeforeValidator(_parse_list), AfterValidator(_check_distinct)] = Field(
        (), description="Folds to validate on in turn; without any, 3,4,2, or for clips all."
    )
    refit: bool = Field(True, description="Retrain on all training folds; if false, keep the first fold's model.")
    seed: int = Field(0, ge=0, lt=1 << 32, description="Seed of the weights, the batches and the search.")
    space: dict[str, tuple[Any, ...] | None] = Field(default_factory=dict)
    schedule: Schedule = Field(default_factory=Schedule)

    @classmethod
    def get_setting_names(cls) -> list[str]:
        """Return the flat settings that affect this recipe."""
        excluded = {"space", "schedule", *cls.network_class.ignored_settings}
        return [name for name in cls.model_fields if name not in excluded]

    @classmethod
    def get_default_space(cls) -> SearchSpace:
        """Return the network's search space."""
        return cls.network_class.search_space

    @classmethod
    def get_sampling(cls, name: str) -> Sampling | None:
        """Return how a search samples the setting `name`. None means a uniform range."""
        field = cls.model_fields[name]
        if field.annotation in (bool, str) or get_origin(field.annotation) is Literal:
            return Sampling.CHOICE
        return next((marker for marker in field.metadata if isinstance(marker, Sampling)), None)

    @field_validator("space")
    @classmethod
    def _parse_space(cls, space: SearchSpace) -> SearchSpace:
        unsearchable = {*BaseRecipe.model_fields, *DataSettings.model_fields, *ClipDataSettings.model_fields}
        parsed = {}
        for name, values in space.items():
            if values is None:
                continue
            if name in unsearchable or name not in cls.get_setting_names():
                raise ValueError(f"{name} is not a hyperparameter of this recipe")
            annotation: Any = cls.model_fields[name].annotation
            parsed[name] = values = tuple(map(TypeAdapter(annotation).validate_python, values))
            if cls.get_sampling(name) is Sampling.CHOICE:
                if not values:
                    raise ValueError(f"{name} needs at least one choice")
            elif len(values) != 2 or values[0] > values[1]:
                raise ValueError(f"{name} needs two bounds, and the lower bound must come first")
        return parsed

    def get_settings(self) -> dict[str, Any]:
        """Return the settings of one training as JSON values, with files reduced to their names."""
        values = {name: format_setting(getattr(self, name)) for name in self.get_setting_names()}
        return values | {name: Path(values[name]).name for name in ("encoder", "background") if values.get(name)}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by value: the class is created at run time, and a Windows path cannot be unpickled on Linux."""
        values = {name: value.as_posix() if isinstance(value, Path) else value for name, value in self}
        return _restore_recipe, (None if self.network_class is NetworkConfig else self.network, self.task, values)


class Recipe(BaseRecipe, Optimization, DataSettings):
    """A detector's recipe."""

    task: ClassVar[str] = "detection"

    restarts: float = Field(0.25, ge=0, le=1, description="Probability that a sequence starts a batch from zero state.")
    positive_weight: float = Field(
        0, ge=0, le=1000, description="The loss weight of positive frames; 0: each class's ratio of negatives to them."
    )
    boundary_weight: float = Field(1, ge=1, le=100, description="The loss weight of negative frames next to an event.")
    batch_length: int = Field(400, ge=1, le=100_000, description="Feature frames in each sequence of a batch.")

    @property
    def network_config(self) -> DetectorConfig:
        return cast(DetectorConfig, self.network_class.from_config(self))

    def epochs_for(self, hours: float) -> int:
        """Return `epochs`, or `round(40 / hours)` clamped to [3, 12] if `epochs` is 0."""
        return self.epochs or min(12, max(3, round(40 / hours)))


class ClipRecipe(BaseRecipe, ClipDataSettings):
    """A classifier's recipe."""

    task: ClassVar[str] = "classification"


class GradientRecipe(ClipRecipe, Optimization):
    """The recipe of a classifier that is trained by gradient descent."""

    epochs: int = Field(8, ge=1, le=10_000, description="At most this many.")
    batch_size: Annotated[int, Sampling.CHOICE] = Field(32, ge=2, le=4096, description="Segments in a batch.")
    segment: float = Field(4, gt=0, le=60, description="Seconds of a clip in each input of the network.")
    augment: bool = Field(False, description="Stretch, shift, filter and mix log-mel spectra.")

    @property
    def network_config(self) -> ClassifierConfig:
        return cast(ClassifierConfig, self.network_class.from_config(self))


class EstimatorRecipe(ClipRecipe):
    """The recipe of a classifier that is fitted in one call, which jobs count as one epoch."""

    @property
    def network_config(self) -> EstimatorConfig:
        return cast(EstimatorConfig, self.network_class.from_config(self))


class FusionRecipe(ClipRecipe):
    """The recipe of a fusion of trained classifiers."""

    @property
    def network_config(self) -> FusionConfig:
        return FusionConfig.from_config(self)


AnyRecipe = Recipe | ClipRecipe
TASK_RECIPES: dict[str, type[AnyRecipe]] = {Recipe.task: Recipe, ClipRecipe.task: ClipRecipe}
_RECIPE_BASES: dict[type[NetworkConfig], type[AnyRecipe]] = {
    DetectorConfig: Recipe,
    ClassifierConfig: GradientRecipe,
    EstimatorConfig: EstimatorRecipe,
    FusionConfig: FusionRecipe,
}


@cache
def get_recipe_class(network: str) -> type[AnyRecipe]:
    """Import `network`, and return the class of its recipes.

    Raises:
        SedError: If there is no such network.
    """
    network_class = load_network_config(network)
    base = next(base for config_base, base in _RECIPE_BASES.items() if issubclass(network_class, config_base))
    recipe_class = cast(type[AnyRecipe], create_model(f"{network.title()}Recipe", __base__=(network_class, base)))
    recipe_class.network_class = network_class
    return recipe_class


def format_setting(value: Any) -> Any:
    """Return a setting as a JSON value: a path by its name, and a tuple joined by commas."""
    if isinstance(value, tuple):
        return ",".join(f"{item:g}" for item in value)
    return value.name if isinstance(value, Path) else value


def get_epoch_limit(recipe: AnyRecipe) -> int:
    """Return the most epochs that one training runs."""
    return recipe.epochs if isinstance(recipe, Optimization) else 1


def _restore_recipe(network: str | None, task: str, values: dict[str, Any]) -> AnyRecipe:
    return (get_recipe_class(network) if network else TASK_RECIPES[task]).model_validate(values)
