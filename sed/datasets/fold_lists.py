"""Reading `.flist` files, each of which lists the audio files of one fold."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from sed.annotations.text import read_lines
from sed.audio.discovery import is_hidden_file
from sed.datasets.inventory import Inventory
from sed.datasets.labels import DatasetLabels
from sed.errors import SedError, format_name_list

_FOLD_NUMBER = re.compile(r"fold[-_ ]?(\d+)(?![-_ ]?fold)|^(\d+)$")


@dataclass
class _FoldList:
    path: Path
    fold: int
    locations: dict[str, str] = field(default_factory=dict)  # by audio file name
    problems: list[str] = field(default_factory=list)


def _read_fold_list(inventory: Inventory, path: Path, fold: int) -> _FoldList:
    fold_list = _FoldList(path, fold)
    try:
        lines = list(read_lines(path))
    except SedError as error:
        return _FoldList(path, fold, problems=[str(error)])
    for location, line in lines:
        try:
            given = line.strip().strip('"').replace("\\", "/")
            fold_list.locations[inventory.find_audio(given, location)] = location
        except SedError as error:
            fold_list.problems.append(str(error))
    return fold_list


def read_fold_lists(inventory: Inventory, labels: DatasetLabels) -> dict[str, int] | None:
    """Return the fold of each listed file, or None if the root has no lists. Adds notes and problems to `labels`.

    A list with missing files is skipped if its fold has a complete list, and the complete lists name all its
    existing files: NIGENS has lists with and without TIMIT, whose audio is not distributed.
    """
    paths = sorted(path for path in inventory.root.iterdir() if path.suffix.lower() == ".flist")
    if not (paths := [path for path in paths if not is_hidden_file(path.name)]):
        return None
    fold_lists = [
        _read_fold_list(inventory, path, int("".join(numbers[-1])))
        for path in paths
        if (numbers := _FOLD_NUMBER.findall(path.stem.lower()))  # NIGENS also has lists of all its files
    ]
    if not fold_lists:
        labels.problems.append(f"{paths[0]}: a fold list needs its number in its name, as in fold1.flist")
        return None
    complete = [fold_list for fold_list in fold_lists if not fold_list.problems]
    complete_folds, covered = {item.fold for item in complete}, {name for item in complete for name in item.locations}
    folds: dict[str, int] = {}
    used, skipped = [], []
    for fold_list in fold_lists:
        if fold_list.problems and fold_list.fold in complete_folds and covered >= fold_list.locations.keys():
            skipped.append(fold_list.path.name)
            continue
        used.append(fold_list.path.name)
        labels.problems += fold_list.problems
        for name, location in fold_list.locations.items():
            if folds.setdefault(name, fold_list.fold) != fold_list.fold:
                labels.problems.append(f"{location}: {name} is already in fold {folds[name]}")
    labels.notes.append(f"Read the folds from {format_name_list(used)}.")
    if skipped:
        labels.notes.append(f"Skipped the fold lists that name missing audio files: {format_name_list(skipped)}.")
    return folds
