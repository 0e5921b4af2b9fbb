"""Notes that tell the user how a data set was read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sed.datasets.inventory import TableFile
from sed.datasets.manifest import BACKGROUND_LABEL, Dataset, Recording
from sed.errors import format_name_list


def describe_tables(tables: Sequence[TableFile]) -> Iterator[str]:
    """Yield a note for each table with its format and label column. Equal sidecar tables have one note together."""
    sidecars = defaultdict(list)
    for table_file in tables:
        if table := table_file.table:
            column = f", labels in column {table.label_column!r}" if table.label_column else ""
            if table_file.is_sidecar:
                sidecars[table.format_name + column].append(table_file.name)
            else:
                yield f"Read {table_file.name} ({table.format_name}{column})."
    for description, names in sidecars.items():
        yield f"Read {format_name_list(names, 5)} ({description})."


def describe_recordings(recordings: Sequence[Recording]) -> Iterator[str]:
    """Yield what was derived for a detector's recordings, and which labels training does not use."""
    if count := sum(bool(item.labelled_spans) and not item.label for item in recordings):
        yield f"Read {count} recordings with event tables or verdicts."
    if names := [item.name for item in recordings if item.label not in (None, BACKGROUND_LABEL) and not item.events]:
        yield f"Counted as negatives, since their tables hold no event: {format_name_list(names)}."
    if count := sum(item.has_derived_events for item in recordings):
        yield f"Derived onsets and offsets from the energy of {count} clips that have no NAME.wav.txt."
    if count := sum(item.tags is not None for item in recordings):
        yield f"{count} recordings have tags without times, from which the recipe `transfer` learns."
    if count := sum(item.tags is None and not item.labelled_spans for item in recordings):
        yield f"{count} recordings are listed without labels; they are unused, and do not count as negatives."


def describe_conflicting_copies(dataset: Dataset) -> Iterator[str]:
    """Yield a note for each clip that has the audio of a clip of another class."""
    originals: dict[str, Recording] = {}
    for recording in dataset.recordings:
        if recording.is_isolated and not recording.segments[0].is_silent:
            original = originals.setdefault(recording.segments[0].digest, recording)
            if original.label != recording.label:
                yield f"{original.name} and {recording.name} are the same sound in two classes."
