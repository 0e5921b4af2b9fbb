"""`render`: mixtures as audio files, with tables of their events and scenes."""

import csv
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from sed.annotations.events import merge_events
from sed.annotations.writing import escape_formula, open_text_output
from sed.errors import SedError
from sed.files import check_writable, write_atomically
from sed.parallel import get_cpu_count, open_thread_pool
from sed.progress import track_progress
from sed.synthesis.mixtures import MixtureSpec
from sed.synthesis.planning import SplitName
from sed.synthesis.rendering import render_mixture
from sed.tasks.detection.data import open_feature_source
from sed.training.recipes import load_detector_recipe

_PEAK = 0.9


@dataclass(frozen=True)
class RenderResult:
    """How many of a split's mixtures were written to `output`."""

    output: Path
    written_count: int
    total_count: int


def render(
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    split: SplitName = "train",
    count: int = 100,
    recipe: str = "default",
    **settings: Any,
) -> RenderResult:
    """Write a seeded sample of mixtures as 24-bit WAV, with `events.tsv` and `instances.csv`.

    Args:
        data: The data set.
        output: A new or empty directory outside `data`.
        split: `train` or `test`.
        count: The number of mixtures; 0 writes all.
        recipe: A detector's recipe.
        **settings: Data settings that override the recipe's. Augmentation is off unless `augment=True`.

    Raises:
        SedError: If the data or a setting is invalid, or `output` is not empty.
    """
    directory, data_settings = (
        Path(output),
        load_detector_recipe(recipe, {"augment": False, "min_hours": 0, **settings}),
    )
    check_writable(directory / "events.tsv")
    if directory.exists() and any(directory.iterdir()):
        raise SedError(f"{directory}: is not empty; choose a new directory")
    if directory.resolve().is_relative_to(Path(data).resolve()):
        raise SedError(f"{directory}: lies inside the data set, where it would become a class; choose another")
    source = open_feature_source(Path(data), data_settings)
    plan, _ = source.plan_split(split)
    indices = sorted(
        np.random.default_rng(data_settings.data_seed).permutation(len(plan.mixtures))[: count or None].tolist()
    )

    def write_audio(index: int) -> str:
        audio, name = render_mixture(plan.mixtures[index], plan.hrirs), f"{split}-{index:06}.wav"
        audio *= _PEAK / max(_PEAK, audio.max(), -audio.min())
        with write_atomically(directory / name) as partial:
            soundfile.write(partial, audio, source.front_end.sample_rate, "PCM_24", format="WAV")
        return name

    with (
        open_text_output(directory / "events.tsv") as events_file,
        open_text_output(directory / "instances.csv") as instances_file,
        open_thread_pool(get_cpu_count()) as pool,
    ):
        events, instances = csv.writer(events_file, delimiter="\t", lineterminator="\n"), csv.writer(instances_file)
        events.writerow(["filename", "onset", "offset", "event_label", "source"])
        instances.writerow(["filename", "scene", "fold", "master", "n_src", "snr_db", "azimuth_deg"])
        names = track_progress(
            pool.map(write_audio, indices, buffersize=4 * get_cpu_count()), "Rendering", len(indices)
        )
        for index, name in zip(indices, names, strict=True):
            events.writerows(list(_format_events(name, plan.mixtures[index])) or [[name, "", "", "", ""]])
            instances.writerow([name, *_format_scene(plan.mixtures[index])])
    return RenderResult(directory, len(indices), len(plan.mixtures))


def _format_events(name: str, mixture: MixtureSpec) -> Iterator[list[object]]:
    sources = range(len(mixture.sources))
    rows = (
        (event, source) for source in sources for event in merge_events(mixture.get_events(slice(source, source + 1)))
    )
    for event, source in sorted(rows):
        yield [name, f"{event.onset:.3f}", f"{event.offset:.3f}", escape_formula(event.label), source]


def _format_scene(mixture: MixtureSpec) -> list[object]:
    # Azimuths are from 0 to 360, because a spreadsheet reads a leading minus as a formula.
    columns = mixture.scene.snrs, [azimuth % 360 for azimuth in mixture.scene.azimuths]
    numbers = (" ".join(f"{value:g}" for value in values) for values in columns)
    master = escape_formula(mixture.master.name, "./")
    return [max(0, mixture.scene_index + 1), mixture.master.fold, master, len(mixture.sources), *numbers]
