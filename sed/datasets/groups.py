"""Source groups: the files that are pieces or copies of one recording."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sed.datasets.manifest import Recording
from sed.files import compute_digest

# In each pattern, group 1 is the recording that the file was cut from.
_PIECE_PATTERNS = [
    re.compile(r"\d-(\d+)-[a-z]-\d+"),  # ESC-50
    re.compile(r"(\d+)-\d-\d+-\d+"),  # UrbanSound8K
    re.compile(r"(\d+)-\d+-\d{4}"),  # LibriSpeech, by speaker
    re.compile(r"(y.{11})_\d+\.\d+_\d+\.\d+"),  # AudioSet and DESED
    re.compile(r"(.+?)[-_. ]*(?<![a-z])(?:part|pt|seg|segment|chunk|piece|slice|cut)[-_. ]*\d+"),
]
# Source names that unrelated data sets are likely to have in common.
_GENERIC_SOURCE = re.compile(r"(rec|recording|audio|clip|file|take|track|sample|sound|source|src|[a-z])?[-_. ]*\d{0,3}")


class Source(NamedTuple):
    """The recording that a file comes from. `is_explicit` is false if `name` is only the file's path."""

    name: str
    is_explicit: bool


def find_source(name: str, stated_source: str = "") -> Source:
    """Return the source of the file `name`: `stated_source` if a table gives one, else what the name implies."""
    if stated_source:
        return Source(stated_source, True)
    directory, separator, file_name = unicodedata.normalize("NFC", name).casefold().rpartition("/")
    stem = file_name.rpartition(".")[0] or file_name
    for pattern in _PIECE_PATTERNS:
        if match := pattern.fullmatch(stem):
            # A catalog number identifies a recording in every directory, and any other name only in the file's.
            return Source(match[1] if match[1].isdigit() else directory + separator + match[1], True)
    return Source(directory + separator + stem, False)


def get_audio_digests(recording: Recording) -> set[str]:
    """Return the digests of the file's bytes and of its decoded audio. Digital silence identifies nothing."""
    segments = [segment for segment in recording.segments if not segment.is_silent]
    digests = {digest for segment in segments for digest in (segment.digest, *segment.fingerprints)}
    return digests | {recording.file_digest} if digests else set()


def get_training_digests(recording: Recording) -> set[str]:
    """Return what a model that is trained on `recording` must add to its `training_clips`."""
    return get_audio_digests(recording) | ({recording.source_digest} - {""})


def is_seen(recording: Recording, training_clips: Collection[str]) -> bool:
    """Return whether a model was trained on `recording`, a copy of it, or another piece of its source.

    Args:
        training_clips: The digests that the model stores, in any format version. Pass a set for fast lookups.
    """
    return any(digest in training_clips for digest in recording.group_digests or get_training_digests(recording))


def find_groups(
    recordings: Sequence[Recording], sources: Sequence[Source], get_digests: Callable[[Recording], Iterable[str]]
) -> list[list[int]]:
    """Return the indices of the recordings in each set that equal sources or digests connect, in input order."""
    parents = list(range(len(recordings)))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_indices: dict[str, int] = {}
    for index, (recording, source) in enumerate(zip(recordings, sources, strict=True)):
        for key in (f"/{source.name}", *get_digests(recording)):
            parents[find_root(index)] = find_root(first_indices.setdefault(key, index))
    groups = defaultdict(list)
    for index in range(len(recordings)):
        groups[find_root(index)].append(index)
    return list(groups.values())


def _compute_source_digest(source: Source) -> str:
    if not source.is_explicit:
        return ""
    name = source.name.casefold()
    return "" if _GENERIC_SOURCE.fullmatch(name.rpartition("/")[2]) else compute_digest("source", name)


def assign_groups(
    recordings: Sequence[Recording],
    stated_sources: Mapping[str, str],
    get_digests: Callable[[Recording], Iterable[str]] = get_audio_digests,
) -> list[Recording]:
    """Return `recordings` with `group`, `source_digest` and `group_digests` set.

    Args:
        stated_sources: The source that a table states, by file name.
        get_digests: Returns the digests by which a recording's copies are found.
    """
    sources = [find_source(recording.name, stated_sources.get(recording.name, "")) for recording in recordings]
    result = [
        replace(recording, source_digest=_compute_source_digest(source))
        for recording, source in zip(recordings, sources, strict=True)
    ]
    for indices in find_groups(result, sources, get_digests):
        # The shortest name, because a copy usually extends the name of its original: `a (1).wav`, `backup/a.wav`.
        source = min(
            (sources[index] for index in indices), key=lambda item: (not item.is_explicit, len(item.name), item)
        )
        digests = frozenset().union(*(get_training_digests(result[index]) for index in indices))
        for index in indices:
            result[index] = replace(result[index], group=source.name, group_digests=digests)
    return result
