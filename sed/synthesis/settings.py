"""The settings that turn a data set into mixtures."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from sed.config import Config

TEST_SETTINGS = ("hrir", "test_scenes", "seconds", "cut", "test_masters", "data_seed")


class SceneSettings(Config):
    mixing: Literal["auto", "scenes", "overlay"] = Field(
        "auto",
        description="scenes: binaural scenes. overlay: recordings mixed with each other, and clips over backgrounds. "
        "auto: overlay for labelled recordings.",
    )
    hrir: Path | None = Field(None, description="SOFA file of a head; without one, a sphere.")
    scenes: Path | None = Field(None, description="CSV of training scenes; without one, 80 are drawn.")
    test_scenes: Path | None = Field(None, description="CSV of test scenes; without one, 168 are drawn.")
    seconds: float = Field(10, ge=1, le=600, description="The master repeats until an instance lasts this long.")
    cut: bool = Field(True, description="End each instance at exactly that length.")
    scenes_per_master: int = Field(10, ge=0, le=10_000, description="Training instances of each clip; 0: every scene.")
    hours: float = Field(20, ge=0, le=10_000, description="At most this much training audio; 0: no limit.")
    min_hours: float = Field(1.5, ge=0, le=10_000, description="A small data set gets more instances, up to this.")
    test_masters: int = Field(1, ge=0, description="Masters of each class in each test scene; 0: all.")
    augment: bool = Field(True, description="Vary the sounds, rooms, microphones and noise of training instances.")
    synthetic_negatives: bool | None = Field(
        None, description="Add synthetic negatives to augmented clips; by default, if there are few real ones."
    )
    data_seed: int = Field(0, ge=0, description="Seed of the scenes.")
