"""Audio of no class: the directory `general`, or a test set that has no labels at all."""

from sed.datasets.directories import find_class_directories, is_background_directory
from sed.datasets.inventory import Inventory, get_top_directory
from sed.datasets.labels import DatasetLabels
from sed.datasets.layouts.base import Layout
from sed.datasets.manifest import BACKGROUND_LABEL


def has_background_directory(inventory: Inventory) -> bool:
    """Return whether DATA is a directory with audio in `general`."""
    directories = set(map(get_top_directory, inventory.audio_names))
    return not inventory.is_named_table and any(map(is_background_directory, directories))


def _is_bare_directory(inventory: Inventory) -> bool:
    if inventory.options.layout == "backgrounds":
        return True
    if inventory.options.require_splits or inventory.tables or has_background_directory(inventory):
        return False
    return bool(inventory.audio_names) and not find_class_directories(inventory)


def read_backgrounds(inventory: Inventory, labels: DatasetLabels) -> None:
    """Add the background files that no table labels. For a classifier they are the class `general`."""
    if is_bare := _is_bare_directory(inventory):
        labels.notes.append(f"{inventory.data} is read as backgrounds, in which no class occurs.")
    for name in inventory.audio_names:
        directory = get_top_directory(name)
        if not (is_bare or is_background_directory(directory)):
            continue
        file_labels = labels.files[name]
        if not (file_labels.label or file_labels.tags or any(row.event for row in file_labels.event_rows)):
            is_class = inventory.task == "classification" and not is_bare
            file_labels.label, file_labels.is_background = directory if is_class else BACKGROUND_LABEL, True
            file_labels.mark_exhaustive()


LAYOUT = Layout(
    lambda inventory: has_background_directory(inventory) or _is_bare_directory(inventory), read_backgrounds
)
