"""One directory for each class, with optional onset files, as in NIGENS."""

import unicodedata
from dataclasses import replace

from sed.annotations.reading import read_table
from sed.datasets.directories import find_class_directories, is_onset_file
from sed.datasets.inventory import Inventory, TableFile, get_top_directory
from sed.datasets.labels import DatasetLabels
from sed.datasets.layouts.base import Layout
from sed.errors import SedError, format_name_list

_SCREAM_DIRECTORIES = {"femaleScream", "maleScream"}


def _read_onset_file(inventory: Inventory, table_file: TableFile, label: str) -> TableFile:
    """Read the table again, with `label` as the class of every event."""
    try:
        table = read_table(inventory.root / table_file.name, default_label=label)
    except SedError as error:
        return replace(table_file, table=None, error=str(error), files=[])
    result = inventory.resolve_rows(table_file.name, table, table_file.recording)
    return result if is_onset_file(result) else table_file  # a Raven table keeps its error


def _read(inventory: Inventory, labels: DatasetLabels) -> None:
    directories, is_detection = find_class_directories(inventory), inventory.task == "detection"
    classes = {directory: unicodedata.normalize("NFC", directory) for directory in directories}
    if is_detection and directories >= _SCREAM_DIRECTORIES:
        classes |= dict.fromkeys(_SCREAM_DIRECTORIES, "scream")
        labels.notes.append("femaleScream and maleScream are one class, scream.")
    if directories and labels.files:
        labels.notes.append(f"Read as class directories: {format_name_list(sorted(directories), 20)}.")
    # NAME.wav.txt comes last, and so takes precedence over NAME.txt.
    onset_files = {
        item.recording: item
        for item in sorted(filter(is_onset_file, inventory.tables), key=lambda item: len(item.name))
    }
    for name in inventory.audio_names:
        if (label := classes.get(get_top_directory(name))) is None:
            continue
        if name in labels.files:  # a table gives it other labels
            continue
        file_labels = labels.files[name]
        file_labels.label = label
        if not is_detection:
            continue
        if name in onset_files:
            labels.use_table(table_file := _read_onset_file(inventory, onset_files[name], label))
            file_labels.event_rows += [row for _, row in table_file.iterate_rows()]
        else:
            file_labels.derive_events = True
        file_labels.mark_exhaustive()


LAYOUT = Layout(lambda inventory: bool(find_class_directories(inventory)), _read)
