"""A weighted combination of trained classifiers."""

from typing import ClassVar

from pydantic import Field

from sed.networks.config import NetworkConfig


class FusionConfig(NetworkConfig):
    ignored_settings: ClassVar[frozenset[str]] = frozenset({"features", "rate", "folds", "refit", "seed"})

    vote: bool = Field(False, description="Fuse by vote instead of by a weighted average.")


CONFIG = FusionConfig
