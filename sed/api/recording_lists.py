"""Finding all recordings behind an event table, which itself names only those that have events."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from sed.annotations.events import Event
from sed.annotations.names import FileNameIndex, get_recording_name, split_file_name
from sed.annotations.table import ColumnOptions
from sed.annotations.text import read_text
from sed.annotations.writers.json_list import serialize_recording
from sed.annotations.writing import FileEvents
from sed.api.audio_inputs import AudioInputs, ErrorLog, PathArgument, get_relative_paths, normalize_path
from sed.archive.clips import is_exported_clip
from sed.audio.discovery import find_files
from sed.audio.reading import open_audio
from sed.audio.start_times import StartTime
from sed.errors import SedError, format_name_list
from sed.files import compute_digest
from sed.outputs import find_recording_list, save_recording_list
from sed.parallel import get_cpu_count, map_in_workers
from sed.progress import track_progress

# An MP3 or Ogg file may be a concatenation, whose first header states the length of the first part.
_SUFFIXES_WITH_LENGTH = {".wav", ".wave", ".bwf", ".w64", ".rf64", ".flac", ".aif", ".aiff", ".caf"}
_AUDIO_REMEDY = "name all recordings that were analyzed with `--audio`"


@dataclass(frozen=True)
class ListedRecording:
    """A recording as `detect` writes it in JSON. `path` locates the file if `filename` is relative."""

    filename: str
    seconds: Annotated[float, Field(ge=0, le=1e8)]
    events: Sequence[Event] = field(default_factory=list)
    time: datetime | None = None
    time_expansion: Annotated[float, Field(ge=1, le=1000)] = 1.0
    path: str = ""

    def get_path(self) -> Path:
        """Return the absolute path of the file."""
        return normalize_path(self.path or self.filename)

    def get_start_time(self) -> StartTime | None:
        """Return the start time, if `detect` read one."""
        return StartTime(self.time, self.time_expansion) if self.time else None


def save_recordings(recordings: Sequence[FileEvents], table_path: Path | None) -> None:
    """Record which recordings the table at `table_path`, or on a stream if that is None, was made from."""
    digest = _compute_events_digest((recording.filename, recording.events) for recording in recordings)
    records = [serialize_recording(item) | {"path": str(normalize_path(item.filename))} for item in recordings]
    save_recording_list(digest, table_path, records)


def load_recordings(
    table_path: Path,
    audio: PathArgument | Sequence[PathArgument] | None,
    errors: ErrorLog,
    *,
    columns: ColumnOptions,
    layout: str | None = None,
) -> list[ListedRecording]:
    """Return the recordings that were analyzed, each with its events in the table or directory `table_path`.

    They are `audio`, or else those that a JSON table lists, or those that `detect` recorded for these events, or
    those that the table names if their directory has no others. An unreadable one without events goes to `errors`.

    Raises:
        SedError: If the table is invalid, names another recording, or does not determine the recordings.
    """
    if table_path.suffix.lower() == ".json":
        listed = _read_json_table(table_path)
        if not audio:
            return listed
        events = {recording.filename: recording.events for recording in listed if recording.events}
    else:
        events = _read_events(table_path, columns, layout)
    if audio:
        names = AudioInputs(audio, errors, skip_clips=True).names
    else:
        has_events = any(events.values())
        digest = _compute_events_digest(events.items())
        if records := find_recording_list(digest, table_path, may_have_moved=has_events):
            return _assign_events(TypeAdapter(list[ListedRecording]).validate_python(records), events, table_path)
        names = _find_named_files(table_path, list(events))
    recordings = {normalize_path(name): ListedRecording(name, 0.0) for name in names}
    return _measure_durations(_assign_events(list(recordings.values()), events, table_path), errors)


def _compute_events_digest(recordings: Iterable[tuple[str, Sequence[Event]]]) -> str:
    """Digest only file stems and onsets, so that every format, and a table with corrected labels, gives the same."""
    onsets = [(split_file_name(name)[-1], sorted(f"{e.onset:.3f}" for e in events)) for name, events in recordings]
    return compute_digest(sorted(item for item in onsets if item[1]))


def _read_json_table(path: Path) -> list[ListedRecording]:
    try:
        recordings = TypeAdapter(list[ListedRecording]).validate_json(read_text(path))
    except ValidationError as error:
        problem = error.errors()[0]
        location = "".join(f"{part}: " for part in problem["loc"])
        raise SedError(f"{path}: not a JSON table of `detect`: {location}{problem['msg']}") from None
    for recording in recordings:
        if not all(0 <= event.onset <= event.offset for event in recording.events):
            raise SedError(f"{path}: an event of {recording.filename} does not have 0 <= onset <= offset")
    return recordings


def _read_events(path: Path, columns: ColumnOptions, layout: str | None) -> dict[str, Sequence[Event]]:
    from sed.annotations.collection import read_event_collection
    from sed.annotations.reading import check_column_options

    # A combined Raven table has equal file names in different directories only in this column.
    options = replace(columns, file_column=columns.file_column or "Begin Path")
    collection = read_event_collection(path, options, layout=layout)
    check_column_options(collection.tables, columns)
    for name, recording in collection.recordings.items():
        if recording.unknown or recording.labelled_classes is not None:
            raise SedError(f"{path}: {name} is labelled only for some classes or spans, so its rates are unknown")
    return {name or get_recording_name(path.name): item.events for name, item in collection.recordings.items()}


def _find_named_files(table_path: Path, names: Sequence[str]) -> list[str]:
    """Locate `names` from the working directory or the table's, and check that their directory has no other audio."""
    if not names:
        raise SedError(f"{table_path}: has no events; {_AUDIO_REMEDY}")
    directories = [Path(), table_path if table_path.is_dir() else table_path.parent]
    directory = next((item for item in directories if all((item / name).is_file() for name in names)), None)
    if directory is None:
        missing = [name for name in names if not Path(name).is_file()]
        raise SedError(f"{table_path}: cannot find {format_name_list(missing)}; {_AUDIO_REMEDY}")
    paths = {normalize_path(directory / name) for name in names}
    root = Path(os.path.commonpath([path.parent for path in paths]))
    if others := [path.name for path in find_files(root) if path not in paths and not is_exported_clip(path)]:
        raise SedError(
            f"{table_path}: does not state whether {format_name_list(others)} had no events or were not analyzed; "
            f"{_AUDIO_REMEDY}, as in `--audio {root}`"
        )
    return [str(directory / name) for name in names]


def _assign_events(
    recordings: Sequence[ListedRecording], events: Mapping[str, Sequence[Event]], table_path: Path
) -> list[ListedRecording]:
    indices_by_name = {recording.filename: index for index, recording in enumerate(recordings)}
    paths = {index: recording.get_path() for index, recording in enumerate(recordings)}
    indices_by_path = {path: index for index, path in paths.items()}
    indices_by_suffix = {path.as_posix(): index for index, path in get_relative_paths(paths).items()}
    name_index, names = FileNameIndex(indices_by_suffix), dict[int, str]()
    for name in events:
        index = indices_by_name.get(name, indices_by_path.get(normalize_path(name)))
        if index is None and (match := name_index.find(name, str(table_path))):
            index = indices_by_suffix[match]
        if index is None and len(events) == len(recordings) == 1 and name == get_recording_name(table_path.name):
            index = 0  # a table without a file column
        if index is None:
            raise SedError(f"{table_path}: {name} is not among the recordings; {_AUDIO_REMEDY}")
        if names.setdefault(index, name) != name:
            raise SedError(f"{table_path}: both {names[index]} and {name} match {recordings[index].filename}")
    return [replace(item, events=events[names[i]]) if i in names else item for i, item in enumerate(recordings)]


def _measure_duration(recording: ListedRecording) -> ListedRecording | SedError:
    """Take the duration from the header if it is reliable and covers the events, or else decode the file."""
    path, last_offset = Path(recording.filename), max((event.offset for event in recording.events), default=0.0)
    try:
        with open_audio(path) as audio:
            length = audio.declared_length if path.suffix.lower() in _SUFFIXES_WITH_LENGTH else 0
            if length <= last_offset * audio.rate:
                length = sum(map(len, audio.blocks))
    except SedError as error:
        return error
    return replace(recording, seconds=length / audio.rate)


def _measure_durations(recordings: Sequence[ListedRecording], errors: ErrorLog) -> list[ListedRecording]:
    measured = []
    with map_in_workers(_measure_duration, recordings, workers=get_cpu_count(), chunk_size=16) as results:
        for recording, result in zip(recordings, track_progress(results, "Reading", len(recordings)), strict=True):
            if not isinstance(result, SedError):
                measured.append(result)
            elif recording.events:
                raise result
            else:
                errors.add(result)
    return measured
