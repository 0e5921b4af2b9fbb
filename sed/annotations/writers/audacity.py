"""Audacity's label track."""

from collections.abc import Iterable
from typing import TextIO

from sed.annotations.writing import FileEvents, format_event


def write_audacity(file: TextIO, recordings: Iterable[FileEvents]) -> None:
    """Write onset, offset and label. The format has no quoting, so any whitespace in a label becomes a space."""
    for recording in recordings:
        for onset, offset, label, _ in map(format_event, recording.events):
            print(onset, offset, " ".join(label.split()), sep="\t", file=file)
