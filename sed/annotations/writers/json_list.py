"""A JSON list of recordings."""

import json
from collections.abc import Iterable
from typing import Any, TextIO

from sed.annotations.writing import FileEvents, serialize_event


def serialize_recording(recording: FileEvents) -> dict[str, Any]:
    """Return the JSON object of a recording, without its events."""
    record = {"filename": recording.filename, "seconds": round(recording.seconds, 3)}
    if start := recording.start_time:
        record["time"] = start.format_time()
        if start.time_expansion != 1:
            record["time_expansion"] = start.time_expansion
    return record


def write_json(file: TextIO, recordings: Iterable[FileEvents], *, has_times: bool = False) -> None:
    """Write one `{filename, seconds, events}` object per line, also for recordings without events.

    With `has_times`, each event has a `time`, which is null if its recording has no start time.
    """
    file.write("[")
    for index, recording in enumerate(recordings):
        events = [
            serialize_event(event) | ({"time": recording.format_time(event) or None} if has_times else {})
            for event in recording.events
        ]
        file.write((",\n" if index else "\n") + json.dumps(serialize_recording(recording) | {"events": events}))
    file.write("\n]\n")
