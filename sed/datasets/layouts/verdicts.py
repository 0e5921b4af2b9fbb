"""Review verdicts. Only the audio around them is used: each cluster of verdicts becomes an excerpt in the cache."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import soundfile

from sed.annotations.events import Event
from sed.annotations.table import Row
from sed.audio.spans import read_span
from sed.datasets.decoding import compute_file_digest
from sed.datasets.directories import find_class_directories
from sed.datasets.groups import find_source
from sed.datasets.inventory import Inventory, get_top_directory
from sed.datasets.labels import DatasetLabels, FileLabels
from sed.datasets.layouts.base import Layout
from sed.datasets.manifest import LabelledSpan
from sed.datasets.verdicts import VERDICTS_TABLE, Verdict, read_verdicts
from sed.errors import SedError
from sed.files import compute_digest, get_cache_directory, write_atomically

_CONTEXT_SECONDS = 1.0
_MIN_GAP_SECONDS = 0.5  # between verdicts in different excerpts
_MIN_GROUP_COUNT = 4  # with accepted verdicts: one for the test, and three to validate in turn
_BLOCK_SECONDS = (600, 60, 10)
_EXCERPT_VERSION = 1


@dataclass
class _Excerpt:
    """Verdicts that overlap or adjoin, from `onset` to `offset`, and the context that no other excerpt has."""

    filename: str
    verdicts: list[Verdict]
    onset: float
    offset: float
    before: float = _CONTEXT_SECONDS
    after: float = _CONTEXT_SECONDS

    @property
    def start(self) -> float:
        return max(0, self.onset - self.before)

    def get_group(self, block_seconds: float | None) -> str:
        """Return its source recording for None, else its block of that length, or the excerpt alone for 0."""
        source = find_source(self.filename).name
        if block_seconds is None:
            return source
        return f"{self.filename}@{self.onset // block_seconds * block_seconds if block_seconds else self.onset}"


def check_reviewed_names(inventory: Inventory, filenames: Iterable[str]) -> None:
    """Raise `SedError` if a reviewed recording lies in a directory whose name would be read as its class."""
    if directories := sorted(find_class_directories(inventory).intersection(map(get_top_directory, filenames))):
        raise SedError(
            f"{inventory.root / directories[0]}: holds reviewed recordings, but would be read as clips of the class "
            f"{directories[0]}. Keep the recordings outside DATA, or in {inventory.root / 'audio'}"
        )


def _cluster_verdicts(filename: str, verdicts: Iterable[Verdict]) -> list[_Excerpt]:
    excerpts: list[_Excerpt] = []
    for verdict in sorted(verdicts, key=lambda verdict: verdict.onset):
        if not excerpts or verdict.onset - excerpts[-1].offset >= _MIN_GAP_SECONDS:
            excerpts.append(_Excerpt(filename, [], verdict.onset, verdict.offset))
        excerpts[-1].verdicts.append(verdict)
        excerpts[-1].offset = max(excerpts[-1].offset, verdict.offset)
    for earlier, later in pairwise(excerpts):
        earlier.after = later.before = min(_CONTEXT_SECONDS, (later.onset - earlier.offset) / 2)
    return excerpts


def _choose_block_seconds(excerpts: Sequence[_Excerpt]) -> float | None:
    """Return the coarsest division for `get_group` under which the accepted verdicts fill the folds."""
    accepted = [item for item in excerpts if any(verdict.decision == "accepted" for verdict in item.verdicts)]
    for block_seconds in (None, *_BLOCK_SECONDS):
        if not accepted or len({excerpt.get_group(block_seconds) for excerpt in accepted}) >= _MIN_GROUP_COUNT:
            return block_seconds
    return 0


def _get_cache_path(recording: Path, suffix: str, *parameters: float) -> Path:
    status = recording.stat()
    version = recording.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return get_cache_directory() / "excerpts" / f"{compute_digest(_EXCERPT_VERSION, *version, *parameters)}{suffix}"


def _get_recording_digest(recording: Path) -> str:
    """Return the cached digest of the file, by which a model recognizes the recordings that its excerpts came from."""
    if not (path := _get_cache_path(recording, ".txt")).exists():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(compute_file_digest(recording))
    return path.read_text()


def _cache_excerpt(recording: Path, excerpt: _Excerpt) -> Path:
    path = _get_cache_path(recording, ".wav", excerpt.onset, excerpt.offset, excerpt.before, excerpt.after)
    if not path.exists():
        span = read_span(recording, excerpt.onset, excerpt.offset, before=excerpt.before, after=excerpt.after)
        with write_atomically(path) as temporary_path:  # not as floats, whose header holds the time of writing
            samples = span.samples / max(1, np.abs(span.samples).max())
            soundfile.write(temporary_path, samples, span.rate, "PCM_32", format="WAV")
    return path


def _add_verdicts(file_labels: FileLabels, verdicts: Iterable[Verdict], start: float) -> None:
    for verdict in verdicts:
        event = Event(round(verdict.onset - start, 6), round(verdict.offset - start, 6), verdict.label)
        file_labels.labelled_spans.add(LabelledSpan(event.onset, event.offset, frozenset([verdict.label])))
        if verdict.decision == "accepted":
            file_labels.event_rows.append(Row(verdict.location, verdict.filename, event))


def _list_excerpts(inventory: Inventory, labels: DatasetLabels, verdicts: Iterable[Verdict]) -> Iterator[_Excerpt]:
    """Yield the excerpts of recordings without other labels, and add the other verdicts to their recordings."""
    by_filename = defaultdict(list)
    for verdict in verdicts:
        if verdict.decision != "unsure":
            by_filename[verdict.filename].append(verdict)
    check_reviewed_names(inventory, by_filename)
    names = {(inventory.root / name).resolve(): name for name in labels.files}
    for filename, file_verdicts in by_filename.items():
        name = names.get((inventory.root / filename).resolve())
        if name and (labels.files[name].labelled_spans or labels.files[name].tags is not None):
            if labels.files[name].is_background and any(item.decision == "accepted" for item in file_verdicts):
                labels.problems.append(f"{inventory.root / name}: is a background, but has an accepted verdict")
            _add_verdicts(labels.files[name], file_verdicts, 0)
        elif (inventory.root / filename).is_file():
            yield from _cluster_verdicts(filename, file_verdicts)
        else:
            labels.problems.append(f"{file_verdicts[0].location}: there is no audio file {filename}")


def _recognizes(inventory: Inventory) -> bool:
    is_selected = not inventory.is_named_table or inventory.data.name == VERDICTS_TABLE
    return inventory.task == "detection" and is_selected and (inventory.root / VERDICTS_TABLE).is_file()


def _read(inventory: Inventory, labels: DatasetLabels) -> None:
    if inventory.task != "detection":
        raise SedError(f"{inventory.data}: verdicts need a detector's recipe, such as `--recipe transfer`")
    verdicts = read_verdicts(inventory.root / VERDICTS_TABLE)
    excerpts = list(_list_excerpts(inventory, labels, verdicts))
    block_seconds = _choose_block_seconds(excerpts)
    for excerpt in excerpts:
        try:
            audio_path = _cache_excerpt(inventory.root / excerpt.filename, excerpt)
        except SedError as error:
            labels.problems.append(f"{excerpt.verdicts[-1].location}: {error}")
            continue
        file_labels = FileLabels(audio_path=audio_path, excerpt_of=excerpt.filename)
        file_labels.source = excerpt.get_group(block_seconds)
        if block_seconds is None:  # or else the shared digest would join a recording's blocks in one group
            file_labels.file_digest = _get_recording_digest(inventory.root / excerpt.filename)
        _add_verdicts(file_labels, excerpt.verdicts, excerpt.start)
        labels.files[f"{excerpt.filename}@{excerpt.onset:.3f}-{excerpt.offset:.3f}"] = file_labels
    labels.notes.append(f"Read {len(verdicts)} verdicts from {VERDICTS_TABLE}, with {len(excerpts)} excerpts of audio.")
    if block_seconds is not None:
        labels.notes.append(
            f"Fewer than {_MIN_GROUP_COUNT} recordings have accepted verdicts, so folds hold different parts of the "
            "same recordings. Validation and test scores are therefore higher than on new recordings."
        )


LAYOUT = Layout(_recognizes, _read)
