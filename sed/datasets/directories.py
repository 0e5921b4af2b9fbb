"""Deciding, for each top-level directory as a whole, whether its name is a class."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

from sed.annotations.names import get_recording_name, has_audio_suffix
from sed.annotations.table import TableKind
from sed.datasets.inventory import Inventory, TableFile, get_top_directory
from sed.datasets.manifest import BACKGROUND_LABEL
from sed.errors import SedError, format_name_list

_CONTAINER = re.compile(r"audios?|recordings?|wavs?|clips|data|raw|unlabell?ed")
# Not `train`, which is also a sound.
_SPLIT_NAME = re.compile(r"test|eval|evaluation|validation")


def is_background_directory(directory: str) -> bool:
    """Return whether `directory` is `general`, in any letter case."""
    return directory.lower() == BACKGROUND_LABEL


def is_onset_file(table_file: TableFile) -> bool:
    """Return whether a table could hold a class clip's onsets: it is NAME.txt or NAME.wav.txt, and not Raven's."""
    is_raven = table_file.table and table_file.table.format_name.startswith("Raven")
    if not table_file.recording or not table_file.is_sidecar or is_raven:
        return False
    directory, suffix = table_file.name.rpartition("/")[0], table_file.name[len(get_recording_name(table_file.name)) :]
    return suffix.lower() == ".txt" and directory == table_file.recording.rpartition("/")[0]


def _normalize_name(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _mask_digits(directory: str) -> str:
    return re.sub(r"\d+", "#", directory.casefold())


@dataclass(eq=False)
class _Directory:
    """What the tables state about the audio in one top-level directory. Labels are normalized."""

    name: str
    file_count: int
    has_event_table: bool = False
    onset_files: list[TableFile] = field(default_factory=list)
    onset_labels: set[str] = field(default_factory=set)
    tags: set[str] = field(default_factory=set)
    is_listed_unlabelled: bool = False

    @property
    def other_labels(self) -> set[str]:
        """The labels of its onset files that differ from its name."""
        return self.onset_labels - {_normalize_name(self.name)}

    @property
    def has_only_empty_tables(self) -> bool:
        is_empty = [item.table and not item.table.rows and not item.table.problems for item in self.onset_files]
        return len(is_empty) >= self.file_count and all(is_empty)


def _has_table(inventory: Inventory, kind: TableKind) -> bool:
    return any(item.kind is kind and not is_onset_file(item) and any(item.iterate_rows()) for item in inventory.tables)


def _describe_directories(inventory: Inventory) -> list[_Directory]:
    counts = Counter(map(get_top_directory, inventory.audio_names))
    directories = {name: _Directory(name, count) for name, count in counts.items()}
    has_label_tables = _has_table(inventory, TableKind.EVENTS) or _has_table(inventory, TableKind.TAGS)
    for table_file in inventory.tables:
        if is_onset_file(table_file):
            directory = directories[get_top_directory(table_file.recording or "")]
            directory.onset_files.append(table_file)
            rows = table_file.iterate_rows()
            directory.onset_labels.update(_normalize_name(row.event.label) for _, row in rows if row.event)
            continue
        tags: dict[str, set[str]] = {get_top_directory(table_file.recording): set()} if table_file.recording else {}
        for name, row in table_file.iterate_rows():
            tags.setdefault(get_top_directory(name), set()).update(map(_normalize_name, row.tags))
        for name in tags.keys() & directories.keys():
            if table_file.kind is TableKind.TAGS:
                directories[name].tags |= tags[name]
            elif table_file.kind is TableKind.FILES:  # a list across class directories is an index, not a statement
                directories[name].is_listed_unlabelled |= has_label_tables or len(tags) == 1
            else:
                directories[name].has_event_table = True
    return [item for item in directories.values() if item.name and not is_background_directory(item.name)]


def _has_labelled_recordings(directory: _Directory, directories: list[_Directory], inventory: Inventory) -> bool:
    """Return whether the labels in a directory's onset files are classes, as opposed to remarks on its class."""
    labels = directory.other_labels
    if not labels:
        return False
    others = [item for item in directories if item is not directory]
    if "event-tables" in inventory.options.layout_names or labels & {_normalize_name(item.name) for item in others}:
        return True
    labelled = [item for item in others if item.other_labels]
    overlapping = [item for item in labelled if labels & item.other_labels]
    if any(_mask_digits(item.name) == _mask_digits(directory.name) for item in overlapping):
        return True
    has_one_label = len(labels.union(*(item.other_labels for item in overlapping))) == 1
    if has_one_label and all(has_audio_suffix(get_recording_name(item.name)) for item in directory.onset_files):
        return False  # NIGENS' NAME.wav.txt, with a constant third column
    if overlapping:
        if len(labels.union(*(item.other_labels for item in labelled))) > 1:
            return True
    elif labelled:
        return False  # several directories that have no label in common
    elif not others or (len(labels) > 1 and directory.onset_labels == labels):
        return True
    raise SedError(
        f"{inventory.root / directory.name}: its name may be a class, but its tables have the labels "
        f"{format_name_list(sorted(labels))}. Pass --layout class-directories to use the name, --layout event-tables "
        "to use only tables, or --layout class-directories,event-tables to use names where tables have no label"
    )


def find_class_directories(inventory: Inventory) -> set[str]:
    """Return the top-level directories whose names are the class of their audio. `general` is not among them.

    Raises:
        SedError: If a directory may equally be a class or hold labelled recordings.
    """
    layout_names = inventory.options.layout_names
    if inventory.is_named_table or (layout_names and "class-directories" not in layout_names):
        return set()
    directories = _describe_directories(inventory)
    if layout_names == ["class-directories"]:
        return {directory.name for directory in directories}
    named = [item for item in directories if not _CONTAINER.fullmatch(item.name.casefold())]
    if inventory.task == "classification":
        return {directory.name for directory in named}
    has_events = _has_table(inventory, TableKind.EVENTS)
    classes = []
    for directory in named:
        # One tag for all its files restates a directory's class, unless it stands beside strong labels.
        is_tagged = _normalize_name(directory.name) not in directory.tags and len(directory.tags) > (not has_events)
        if not (
            directory.has_event_table
            or directory.has_only_empty_tables
            or directory.is_listed_unlabelled
            or is_tagged
            or _has_labelled_recordings(directory, directories, inventory)
        ):
            classes.append(directory)
    # Beside labelled recordings in `site1`, `site2` holds recordings that are not labelled yet.
    patterns = {_mask_digits(item.name) for item in directories if item not in classes}
    return {
        directory.name
        for directory in classes
        if _mask_digits(directory.name) not in patterns
        and not ((patterns or has_events) and _SPLIT_NAME.fullmatch(directory.name.casefold()))
    }
