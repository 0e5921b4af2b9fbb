"""Handling requests to a detector: whole files, or chunks of a stream whose state the client stores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sed.annotations.writing import serialize_event
from sed.audio.reading import DecodeLimit
from sed.audio.samples import from_pcm
from sed.errors import SedError
from sed.inference.detector import Detector
from sed.inference.rules import parse_per_class
from sed.inference.stream import Stream
from sed.inference.stream_state import restore_stream_state, serialize_stream_state
from sed.inference.uploads import Cell, decode_base64, get_file_bytes, process_rows

_REQUEST_LIMIT = DecodeLimit(3600, 3600 * 48_000 * 2, "one hour in a request, at up to 48 kHz in stereo")


def handle_detector_request(
    detector: Detector, rows: Sequence[Mapping[str, Any]], params: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return one result per row. A rule parameter of -1 keeps the model's value."""
    rules = {
        name: params[name] for name in ("threshold", "release", "min_length", "min_gap") if params.get(name, -1) != -1
    }
    if params.get("thresholds"):
        for_all_classes = [str(rules["threshold"])] if "threshold" in rules else []
        rules["threshold"] = parse_per_class([*for_all_classes, *params["thresholds"].split(",")], detector.classes)
    detector, channel = detector.with_rules(**rules) if rules else detector, int(params.get("channel", 0)) or None
    limit = _REQUEST_LIMIT

    def process_row(row: Mapping[str, Cell]) -> dict[str, Any]:
        nonlocal limit
        if ("audio" in row) == ("pcm" in row):
            raise SedError("give either `audio`, a file in base64, or `pcm`, 16-bit samples in base64")
        if "pcm" in row:
            stream = detector.stream(_get_rate(params), int(params.get("channels", 1)), channel=channel)
            samples = from_pcm(decode_base64(row["pcm"]), stream.channels)
            limit = limit.subtract(len(samples), stream.rate, stream.channels)
            return _process_chunk(detector, stream, samples, row.get("state"), end=bool(params.get("end")))
        analysis = detector.analyze(get_file_bytes(row["audio"]), channel=channel, limit=limit)
        limit = limit.subtract(round(analysis.seconds * analysis.rate), analysis.rate, analysis.channels)
        return {"events": [serialize_event(event) for event in analysis.events], "seconds": analysis.seconds}

    return process_rows(rows, process_row)


def _get_rate(params: Mapping[str, Any]) -> int:
    if not params.get("rate"):
        raise SedError("`pcm` needs the parameter `rate`")
    return int(params["rate"])


def _process_chunk(detector: Detector, stream: Stream, samples: np.ndarray, state: Any, *, end: bool) -> dict[str, Any]:
    if state:
        restore_stream_state(stream, state, detector.fingerprint)
    events = stream.push(samples)
    onsets = stream.onsets
    if end:
        events, onsets = events + stream.flush(), onsets + stream.onsets
    return {
        "events": [serialize_event(event) for event in events],
        "onsets": [onset.serialize() for onset in onsets],
        "seconds": stream.seconds,
        "state": "" if end else serialize_stream_state(stream, detector.fingerprint),
    }
