"""Ranking an archive from verdicts, with the vectors that the index already holds."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sed.archive.index import EmbeddingIndex, Entry
from sed.archive.ranking import THRESHOLD, ArchiveSample, MatchSelection, Ranker, Search, Span, search_index
from sed.datasets.verdicts import Verdict, get_table_filename
from sed.errors import SedError
from sed.review.candidates import Candidate

_CANDIDATES_PER_ORDER = 100  # of each class


def fit_rankers(
    index: EmbeddingIndex, entries: Sequence[Entry], verdicts: Sequence[Verdict], data: Path
) -> dict[str, Ranker]:
    """Return a ranker for each class with an accepted verdict. Verdicts on unindexed recordings are not used.

    Raises:
        SedError: If there is no such class.
    """
    reviewed = {name: index.find_entry(data / name) for name in {verdict.filename for verdict in verdicts}}
    empty = np.zeros((0, index.embedder.front_end.size), np.float32)
    vectors = defaultdict[tuple[str, str], list[np.ndarray]](lambda: [empty])
    for verdict in verdicts:
        if entry := reviewed[verdict.filename]:
            windows = entry.select_windows(verdict.onset, verdict.offset)
            vectors[verdict.label, verdict.decision].append(index.read_vectors(entry, windows))
    if not (labels := sorted(label for label, decision in vectors if decision == "accepted")):
        raise SedError("accept at least one candidate before retraining")
    sample = ArchiveSample(index, entries)
    return {
        label: sample.fit_ranker(np.vstack(vectors[label, "accepted"]), np.vstack(vectors[label, "rejected"]))
        for label in labels
    }


def rank_archive(
    index: EmbeddingIndex, entries: Sequence[Entry], verdicts: Sequence[Verdict], data: Path
) -> list[Candidate]:
    """Return each class's highest scoring and most uncertain spans that have no verdict on it.

    Args:
        entries: The archive, by resolved paths.
        data: The directory of the verdict table.
    """
    rankers = fit_rankers(index, entries, verdicts, data)
    excluded = {label: defaultdict[Path, list[Span]](list) for label in rankers}
    for verdict in verdicts:
        if verdict.label in excluded:
            excluded[verdict.label][(data / verdict.filename).resolve()].append((verdict.onset, verdict.offset))
    searches = {
        label: Search(ranker, [MatchSelection(_CANDIDATES_PER_ORDER, t) for t in (None, THRESHOLD)], excluded[label])
        for label, ranker in rankers.items()
    }
    search_index(index, entries, list(searches.values()))
    return [
        Candidate(get_table_filename(match.recording, data), match.onset, match.offset, label, match.score)
        for label, search in searches.items()
        for match in dict.fromkeys(match for selection in search.selections for match in selection.get_matches())
    ]
