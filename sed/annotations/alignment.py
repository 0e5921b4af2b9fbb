"""Matching the recordings of a reference, an estimate and a table of durations."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from sed.annotations.collection import UNNAMED, RecordingEvents
from sed.annotations.events import Event
from sed.annotations.names import FileNameIndex, get_recording_name
from sed.annotations.rows import normalize_file_name
from sed.annotations.text import parse_number, read_records
from sed.errors import SedError, format_name_list


def _resolve_names(given_names: Iterable[str], known_names: Iterable[str], path: Path) -> dict[str, str | None]:
    """Map each name in the table `path` to a known name, or to None. Raises `SedError` unless that is one-to-one."""
    known = dict.fromkeys(known_names)
    index, resolved, given_by_known = FileNameIndex(known), {}, dict[str, str]()
    for given in given_names:
        name = resolved[given] = given if given in known else index.find(given, str(path))
        if name is not None and given_by_known.setdefault(name, given) != given:
            raise SedError(
                f"{path}: both {given_by_known[name]} and {given} match {name} in the reference; "
                "give the full names there"
            )
    return resolved


def _read_durations(path: Path) -> dict[str, float]:
    durations: dict[str, float] = {}
    for location, row in read_records(path, ["filename", "duration"]):
        name, duration = normalize_file_name(row["filename"]), parse_number(row["duration"], location)
        if duration <= 0:
            raise SedError(f"{location}: the duration {duration:g} is not above 0")
        if durations.setdefault(name, duration) != duration:
            raise SedError(f"{location}: {name} already has the duration {durations[name]:g}")
    return durations


def align_recordings(
    reference: Path,
    labelled: Mapping[str, RecordingEvents],
    estimate: Path,
    detected: Mapping[str, RecordingEvents],
    durations: Path | None,
) -> tuple[dict[str, RecordingEvents], list[list[Event]], np.ndarray]:
    """Return the reference's recordings by name, the detections of each, and its duration in seconds or NaN.

    Args:
        reference: The path that `labelled` was read from.
        estimate: The path that `detected` was read from.
        durations: A table of `filename` and `duration`. A recording that only this table names has no events.

    Raises:
        SedError: If a recording has detections but no reference, lacks a duration, or has an ambiguous name.
    """
    if not labelled and len(detected) > 1 and not durations:
        raise SedError(f"{reference}: lists no recording")
    recordings = dict(labelled) or {name: RecordingEvents() for name in detected or [UNNAMED]}
    seconds = _read_durations(durations) if durations else {}
    if UNNAMED in recordings or UNNAMED in detected:
        if len(recordings) > 1 or len(detected) > 1:
            unnamed = reference if UNNAMED in recordings else estimate
            raise SedError(f"{unnamed}: names no file, but the other table has several; see --file-column")
        name = next(filter(None, [*recordings, *detected]), get_recording_name(reference.name))
        recordings, detected = (dict(zip([name], side.values(), strict=False)) for side in (recordings, detected))
        if len(seconds) == 1:
            seconds = {name: next(iter(seconds.values()))}
        elif row_name := FileNameIndex(seconds).find(name, str(durations)):
            seconds = {name: seconds[row_name]}
    if durations:
        seconds = {
            name or given: seconds[given] for given, name in _resolve_names(seconds, recordings, durations).items()
        }
        if missing := [name for name in recordings if name not in seconds]:
            raise SedError(f"{durations}: has no duration for {format_name_list(missing)}")
        recordings = {name: RecordingEvents() for name in seconds} | recordings
    resolved = _resolve_names(detected, recordings, estimate)
    if missing := [given for given, name in resolved.items() if name is None]:
        raise SedError(
            f"{estimate}: {format_name_list(missing)} {'is' if len(missing) == 1 else 'are'} not in the reference; "
            "give a recording without events a row there that has only its file name"
        )
    detections = {name: detected[given].events for given, name in resolved.items()}
    return (
        recordings,
        [detections.get(name, []) for name in recordings],
        np.array([seconds.get(name, np.nan) for name in recordings]),
    )
