"""Scenes: the number of sources, with their azimuths and levels."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sed.annotations.text import parse_number, read_records
from sed.errors import SedError

MAX_SOURCES, MAX_SNR, MAX_SCENES = 16, 100, 100_000
# Scene indices of mixtures without directions: a recording as it is; an augmented recording, which never validates;
# and an isolated sound over a background.
UNMIXED, REMIXED, OVERLAID = -1, -2, -3
_GRID = np.arange(-7, 9) * 22.5
_TRAINING_SCENES = {1: 10, 2: 21, 3: 29, 4: 20}
_TEST_LAYOUTS = {2: 12, 3: 10, 4: 11}
_TEST_SNRS = (-20.0, -10.0, 0.0, 10.0, 20.0)


@dataclass(frozen=True, slots=True)
class Scene:
    """The master comes first. Azimuths are degrees to the left; an SNR is the master's level over the source's."""

    azimuths: tuple[float, ...]
    snrs: tuple[float, ...]


def sample_training_scenes(seed: int) -> list[Scene]:
    """Return 80 scenes with the thesis' statistics."""
    rng = np.random.default_rng([seed, 1])
    return [
        Scene(tuple(rng.choice(_GRID, sources).tolist()), (0.0, *map(float, rng.integers(-20, 21, sources - 1))))
        for sources, count in _TRAINING_SCENES.items()
        for _ in range(count)
    ]


def sample_test_scenes(seed: int) -> list[Scene]:
    """Return 168 scenes with the thesis' statistics: three single sources, and 33 layouts at five SNRs."""
    rng = np.random.default_rng([seed, 2])
    scenes = [Scene((azimuth,), (0.0,)) for azimuth in (0.0, 45.0, 90.0)]
    for sources, count in _TEST_LAYOUTS.items():
        for _ in range(count):
            azimuths = tuple(rng.choice(_GRID, sources).tolist())
            scenes += [Scene(azimuths, (0.0, *[snr] * (sources - 1))) for snr in _TEST_SNRS]
    return scenes


def read_scenes(path: Path) -> list[Scene]:
    """Read a CSV whose columns `snr_db` and `azimuth_deg` hold one space-separated number for each source.

    Raises:
        SedError: If a row is invalid, or the table exceeds the limits.
    """
    scenes = []
    for location, row in read_records(path, ["snr_db", "azimuth_deg"]):
        snrs, azimuths = (
            tuple(parse_number(cell, location) for cell in re.split(r",?\s+", row[column].strip("[]() ")))
            for column in ("snr_db", "azimuth_deg")
        )
        source_count = parse_number(row["n_src"], location) if row.get("n_src") else len(azimuths)
        if not len(snrs) == len(azimuths) == source_count:
            raise SedError(f"{location}: {source_count:g} sources, but {len(snrs)} SNRs and {len(azimuths)} azimuths")
        if snrs[0] != 0:
            raise SedError(f"{location}: the first SNR is the master's over itself, so it must be 0")
        if len(snrs) > MAX_SOURCES or max(map(abs, snrs)) > MAX_SNR:
            raise SedError(f"{location}: a scene has at most {MAX_SOURCES} sources, with SNRs within {MAX_SNR} dB of 0")
        scenes.append(Scene(azimuths, snrs))
    if not 1 <= len(scenes) <= MAX_SCENES:
        raise SedError(f"{path}: holds {len(scenes)} scenes; it must hold 1 to {MAX_SCENES}")
    return scenes
