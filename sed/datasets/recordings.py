"""Combining each file's labels with its decoded audio into the manifest's recordings."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from sed.annotations.events import Event, clip_events, merge_events
from sed.datasets.decoding import AudioSummary, DecodeMode
from sed.datasets.inventory import Inventory
from sed.datasets.labels import DatasetLabels, FileLabels
from sed.datasets.manifest import LabelledSpan, Recording, TaskName
from sed.datasets.summaries import summarize_files
from sed.errors import SedError, format_name_list

_END_TOLERANCE = 0.25  # seconds; lossy codecs and published tables disagree about where a file ends


def _select_mode(file_labels: FileLabels, task: TaskName) -> DecodeMode:
    if task == "classification":
        return DecodeMode.CLASSIFIER_CLIP
    if file_labels.is_background:
        return DecodeMode.BACKGROUND
    return DecodeMode.EVENT_CLIP if file_labels.label else DecodeMode.RECORDING


def _mask_unknown(span: LabelledSpan, unknown: Iterable[Event], classes: Collection[str]) -> Iterator[LabelledSpan]:
    """Split `span` so that no part is exhaustive for a class during one of that class's `unknown` intervals."""
    changes: dict[float, Counter[str]] = defaultdict(Counter)
    for event in unknown:
        if event.onset < span.offset and span.onset < event.offset:
            changes[max(event.onset, span.onset)][event.label] += 1
            changes[min(event.offset, span.offset)][event.label] -= 1
    span_classes = frozenset(classes) if span.classes is None else span.classes
    onset, masked = span.onset, Counter[str]()
    for offset in sorted({*changes, span.offset}):
        if onset < offset and not masked:
            yield LabelledSpan(onset, offset, span.classes)
        elif onset < offset and (remaining := span_classes.difference(masked)):
            yield LabelledSpan(onset, offset, remaining)
        onset, masked = offset, masked + changes[offset]


def _get_labelled_spans(file_labels: FileLabels, duration: float, classes: Collection[str]) -> tuple[LabelledSpan, ...]:
    unknown = [row.event for row in file_labels.event_rows if row.event and row.is_unknown]
    spans = (replace(span, offset=min(span.offset, duration)) for span in file_labels.labelled_spans)
    parts = {part for span in spans for part in _mask_unknown(span, unknown, classes)}
    return tuple(sorted(parts, key=lambda span: (span.onset, span.offset, sorted(span.classes or ()))))


def _get_events(file_labels: FileLabels, summary: AudioSummary, split_version: int) -> list[Event]:
    if file_labels.derive_events:
        spans = summary.active_spans if split_version > 1 else summary.low_band_spans
        return merge_events(Event(onset, offset, str(file_labels.label)) for onset, offset in spans)
    return merge_events(row.event for row in file_labels.event_rows if row.event and not row.is_unknown)


def _check_event_ends(file_labels: FileLabels, duration: float) -> list[str]:
    return [
        f"{row.location}: the event ends at {row.event.offset:g} s, but the audio lasts {duration:.2f} s"
        for row in file_labels.event_rows
        if row.event and row.event.offset > duration + _END_TOLERANCE
    ]


def build_recordings(inventory: Inventory, labels: DatasetLabels) -> list[Recording]:
    """Return the readable files of `labels`, ordered by name, without groups and folds. Adds notes and problems."""
    root, task, options = inventory.root, inventory.task, inventory.options
    paths = {name: str(labels.files[name].audio_path or name) for name in sorted(labels.files)}
    modes = {path: _select_mode(labels.files[name], task) for name, path in paths.items()}
    summaries = summarize_files(root, modes, task)
    classes = {row.event.label for item in labels.files.values() for row in item.event_rows if row.event}
    classes |= {str(item.label) for item in labels.files.values() if item.derive_events}
    recordings, silent_names = [], []
    for name, path in paths.items():
        file_labels, summary = labels.files[name], summaries[path]
        if isinstance(summary, SedError):
            labels.problems.append(str(summary))
            continue
        file_digest = file_labels.file_digest or summary.file_digest
        recording = Recording(root / path, name, summary.sample_rate, summary.segments, file_digest)
        duration, is_isolated = recording.duration, bool(file_labels.label) and len(summary.segments) == 1
        labels.problems += _check_event_ends(file_labels, duration)
        events = clip_events(_get_events(file_labels, summary, options.split_version), duration)
        if is_isolated and summary.segments[0].is_silent:
            if events or file_labels.derive_events or task == "classification":
                labels.problems.append(f"{recording.path}: is silent, so it is no example of {file_labels.label}")
                continue
            if options.require_splits:
                silent_names.append(name)
                continue
        recordings.append(
            replace(
                recording,
                channel_count=summary.channel_count,
                is_isolated=is_isolated,
                label=file_labels.label,
                events=tuple(events),
                has_derived_events=file_labels.derive_events,
                labelled_spans=_get_labelled_spans(file_labels, duration, classes),
                tags=None if file_labels.tags is None else frozenset(file_labels.tags),
            )
        )
    if silent_names:
        labels.notes.append(f"Left out, being silent: {format_name_list(silent_names)}.")
    return recordings
