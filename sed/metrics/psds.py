"""The polyphonic sound detection score (Bilen et al. 2020) over all thresholds (Ebbers et al. 2022)."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from sed.metrics.counts import NO_EVENTS, EventColumns
from sed.metrics.events import expand_ranges
from sed.metrics.psds_counts import SCENARIOS, CountChanges, compute_coverage, count_class, merge_count_changes

_TICKS_PER_SECOND = 1_000_000
_MAX_FALSE_POSITIVES_PER_HOUR = 100
_BATCH_SCORE_COUNT = 5_000_000  # frames times classes
_NO_SPANS = np.zeros((0, 2), np.int64)


class ScoreTable(NamedTuple):
    """Scores `values` (frames, classes) between `edges` (frames + 1,) in seconds. -inf is never detected."""

    edges: np.ndarray
    values: np.ndarray


def _convert_to_ticks(seconds: np.ndarray) -> np.ndarray:
    return np.round(np.asarray(seconds, float) * _TICKS_PER_SECOND).astype(np.int64)


def _compute_origins(lengths: np.ndarray, *event_sets: EventColumns) -> np.ndarray:
    """Return the first tick of each file on a common time axis. Files are extended to their last event."""
    ticks = _convert_to_ticks(lengths)
    for events in event_sets:
        np.maximum.at(ticks, events.file, _convert_to_ticks(events.offset))
    return np.cumsum(ticks + 1) - ticks - 1


def _compute_spans(events: EventColumns, origins: np.ndarray) -> np.ndarray:
    return origins[events.file, None] + _convert_to_ticks(np.column_stack([events.onset, events.offset]))


def _group_by_class(labels: np.ndarray) -> dict[int, np.ndarray]:
    """Return the indices of each class that occurs in `labels`."""
    order = np.argsort(labels, kind="stable")
    classes, starts = np.unique(labels[order], return_index=True)
    return dict(zip(classes.tolist(), np.split(order, starts)[1:], strict=True))


def _group_spans_by_class(events: EventColumns, origins: np.ndarray) -> dict[int, np.ndarray]:
    spans = _compute_spans(events, origins)
    return {label: np.sort(spans[indices], axis=0) for label, indices in _group_by_class(events.label).items()}


def _compute_cross_trigger_weights(reference: EventColumns, class_count: int) -> np.ndarray:
    """Return, for each class, what one cross-trigger on it adds to the mean rate per hour over the other classes."""
    hours = np.bincount(reference.label, reference.offset - reference.onset, class_count) / 3600
    return 1 / (np.maximum(hours, 1e-12) * max(1, len(np.unique(reference.label)) - 1))


def _integrate_curves(counts: Mapping[int, CountChanges], reference: EventColumns, seconds: float) -> dict[str, float]:
    """Return, for each scenario, the area under the mean of the classes' ROC curves minus their standard deviation."""
    psds = dict.fromkeys(SCENARIOS, np.nan)
    event_counts = np.bincount(reference.label)
    for index, (name, scenario) in enumerate(SCENARIOS.items() if counts else ()):
        curves = []
        for label, (_, changes) in counts.items():
            hits, false_positives, cross_rates = np.cumsum(changes[3 * index : 3 * index + 3, ::-1], axis=1)
            rates = np.append(0, np.maximum(0, false_positives * 3600 / seconds + scenario.cross_weight * cross_rates))
            order = np.flatnonzero(rates <= _MAX_FALSE_POSITIVES_PER_HOUR)
            order = order[np.argsort(rates[order], kind="stable")]
            recalls = np.maximum.accumulate(np.append(0, hits)[order]) / event_counts[label]
            is_step = np.diff(recalls, prepend=-1) > 0
            curves.append((rates[order][is_step], recalls[is_step]))
        grid = np.unique(np.concatenate([rates for rates, _ in curves]))
        mean, squared_deviations = np.zeros((2, len(grid)))
        for count, (rates, recalls) in enumerate(curves, 1):  # Welford's algorithm avoids a (classes, grid) array
            values = recalls[np.searchsorted(rates, grid, "right") - 1]
            deviation = values - mean
            mean += deviation / count
            squared_deviations += deviation * (values - mean)
        effective_recall = np.maximum(0, mean - np.sqrt(squared_deviations / len(curves)))
        widths = np.diff(grid, append=_MAX_FALSE_POSITIVES_PER_HOUR)
        psds[name] = float(effective_recall @ widths / _MAX_FALSE_POSITIVES_PER_HOUR)
    return psds


class PsdsAccumulator:
    """Computes PSDS from frame scores, holding one batch of files in memory at a time.

    Args:
        reference: The events of all files. Those of one file and class must not overlap.
        classes: The number of classes.
        unknown: Spans of unknown activity, which must not overlap either. They give no false positives.
    """

    def __init__(self, reference: EventColumns, classes: int, *, unknown: EventColumns = NO_EVENTS) -> None:
        self._reference, self._unknown = reference, unknown
        self._cross_trigger_weights = _compute_cross_trigger_weights(reference, classes)
        empty = CountChanges(np.zeros(0), np.zeros((3 * len(SCENARIOS), 0)))
        self._counts = {label: [empty] for label in np.unique(reference.label).tolist()}
        self._batch: list[ScoreTable] = []
        self._batch_score_count = self._counted_file_count = 0

    def add(self, table: ScoreTable) -> None:
        """Add the scores of the next file, in the order of the reference's file indices."""
        self._batch.append(table)
        self._batch_score_count += table.values.size
        if self._batch_score_count > _BATCH_SCORE_COUNT:
            self._count_batch()

    def compute_psds(self, seconds: float) -> dict[str, float]:
        """Return `psds1` and `psds2` for audio of the total duration `seconds`; NaN without reference events."""
        if self._batch:
            self._count_batch()
        counts = {label: merge_count_changes(parts) for label, parts in self._counts.items()}
        return _integrate_curves(counts, self._reference, seconds)

    def _select_batch_events(self, events: EventColumns) -> EventColumns:
        file = events.file - self._counted_file_count
        return events._replace(file=file).select((file >= 0) & (file < len(self._batch)))

    def _count_batch(self) -> None:
        """Concatenate the batch's files, with an undetectable frame after each, and count every class."""
        tables = self._batch
        reference, unknown = map(self._select_batch_events, (self._reference, self._unknown))
        origins = _compute_origins(np.array([table.edges[-1] for table in tables]), reference, unknown)
        edges = np.concatenate([_convert_to_ticks(t.edges) + origin for t, origin in zip(tables, origins, strict=True)])
        separator = np.full((1, tables[0].values.shape[1]), -np.inf, tables[0].values.dtype)
        values = np.concatenate([part for table in tables for part in (table.values, separator)])
        spans, unknown_spans = (_group_spans_by_class(events, origins) for events in (reference, unknown))
        coverages = {label: compute_coverage(edges, events) for label, events in spans.items()}

        def compute_rates(label: int, first: np.ndarray, stop: np.ndarray, required: np.ndarray) -> np.ndarray:
            rates = np.zeros(len(first))
            for other, coverage in coverages.items():
                if other != label:
                    rates += (coverage[stop] - coverage[first] >= required) * self._cross_trigger_weights[other]
            return rates

        for label, parts in self._counts.items():
            events, masks = spans.get(label, _NO_SPANS), unknown_spans.get(label, _NO_SPANS)
            parts.append(count_class(edges, values[:, label], events, masks, partial(compute_rates, label)))
            # Merging only when the size has doubled keeps the total time linear in the number of thresholds.
            if sum(len(part.thresholds) for part in parts[1:]) >= len(parts[0].thresholds):
                parts[:] = [merge_count_changes(parts)]
        self._counted_file_count += len(tables)
        self._batch, self._batch_score_count = [], 0


def _find_overlapping_pairs(spans: np.ndarray, sorted_spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index pairs of overlapping spans. Both arrays are (spans, 2); the second is sorted by onset."""
    order = np.argsort(spans[:, 0])
    outer, inner = expand_ranges(*np.searchsorted(sorted_spans[:, 0], spans.T))
    onsets = spans[order, 0]
    enclosing, ranks = expand_ranges(
        np.searchsorted(onsets, sorted_spans[:, 0], "right"), np.searchsorted(onsets, sorted_spans[:, 1])
    )
    return np.concatenate([outer, order[ranks]]), np.concatenate([inner, enclosing])


def compute_psds_from_events(
    reference: EventColumns,
    estimate: EventColumns,
    confidences: np.ndarray,
    shape: tuple[int, int],
    seconds: float,
    *,
    unknown: EventColumns = NO_EVENTS,
) -> dict[str, float]:
    """Return `psds1` and `psds2` from sweeping a threshold over the confidences of detected events.

    Args:
        reference: The true events. Those of one file and class must not overlap.
        estimate: The detected events. Where some of a class overlap, the highest confidence applies.
        confidences: One value for each detected event.
        shape: The numbers of files and classes.
        seconds: The total duration of the audio.
        unknown: Spans of unknown activity, which must not overlap either. They give no false positives.
    """
    origins = _compute_origins(np.zeros(shape[0]), reference, estimate, unknown)
    reference = reference.select(np.lexsort((reference.onset, reference.file)))
    reference_spans, estimate_spans = (_compute_spans(events, origins) for events in (reference, estimate))
    weights = _compute_cross_trigger_weights(reference, shape[1])

    def compute_rates(
        label: int, edges: np.ndarray, first: np.ndarray, stop: np.ndarray, required: np.ndarray
    ) -> np.ndarray:
        detections = np.column_stack([edges[first], edges[stop]])
        detection_index, event_index = _find_overlapping_pairs(detections, reference_spans)
        pairs = np.stack([detections[detection_index], reference_spans[event_index]])
        overlaps = pairs[..., 1].min(axis=0) - pairs[..., 0].max(axis=0)
        keys, key_index = np.unique(detection_index * shape[1] + reference.label[event_index], return_inverse=True)
        detection_index, other = np.divmod(keys, shape[1])
        is_trigger = (np.bincount(key_index, overlaps) >= required[detection_index]) & (other != label)
        return np.bincount(detection_index, is_trigger * weights[other], len(detections))

    estimate_indices, unknown_spans = _group_by_class(estimate.label), _group_spans_by_class(unknown, origins)
    counts = {}
    for label, events in _group_spans_by_class(reference, origins).items():
        indices = estimate_indices.get(label, np.zeros(0, int))
        indices = indices[np.argsort(confidences[indices])]
        edges = np.unique(np.append(0, estimate_spans[indices]))
        scores = np.full(len(edges), -np.inf)
        for (first, stop), index in zip(np.searchsorted(edges, estimate_spans[indices]), indices, strict=True):
            scores[first:stop] = confidences[index]
        masks = unknown_spans.get(label, _NO_SPANS)
        counts[label] = count_class(edges, scores, events, masks, partial(compute_rates, label, edges))
    return _integrate_curves(counts, reference, seconds)
