"""What layouts state about each file before any audio is decoded."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from sed.annotations.table import Row
from sed.datasets.inventory import TableFile
from sed.datasets.manifest import LabelledSpan, Split


@dataclass
class FileLabels:
    """The labels of one audio file. The defaults describe unlabelled audio.

    Attributes:
        label: The class of the whole clip, which makes it an isolated clip.
        is_background: Whether the file holds no class of a detector.
        derive_events: Whether the events of `label` are to be derived from the clip's energy.
        event_rows: The rows with its events and its spans of unknown activity.
        labelled_spans: Where the labels are exhaustive. An infinite offset stands for the end of the file.
        tags: The weak labels, or None if there is no tag row.
        source: The source recording that a table states.
        fold: The fold that a table states.
        audio_path: The audio file, if it is not the one that the name refers to.
        excerpt_of: The name of the recording that `audio_path` was cut from.
        file_digest: The digest of that recording, if it is to stand for the excerpt's.
    """

    label: str | None = None
    is_background: bool = False
    derive_events: bool = False
    event_rows: list[Row] = field(default_factory=list)
    labelled_spans: set[LabelledSpan] = field(default_factory=set)
    tags: set[str] | None = None
    source: str = ""
    fold: int | None = None
    audio_path: Path | None = None
    excerpt_of: str = ""
    file_digest: str = ""

    def mark_exhaustive(self, classes: frozenset[str] | None = None) -> None:
        """State that every occurrence of `classes` in the file is labelled. None means all classes."""
        self.labelled_spans.add(LabelledSpan(0.0, float("inf"), classes))


@dataclass
class DatasetLabels:
    """The combined result of all layouts.

    Attributes:
        files: The labels by audio file name. Indexing adds a file; a file that is not here is left out.
        official_splits: For each published fold, `TRAIN` or `TEST` by file name.
        tables: The tables that labels were taken from.
    """

    files: defaultdict[str, FileLabels] = field(default_factory=lambda: defaultdict(FileLabels))
    official_splits: dict[int, dict[str, Split]] = field(default_factory=dict)
    tables: list[TableFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def use_table(self, table_file: TableFile) -> None:
        """Record that labels are taken from `table_file`, and add its problems."""
        self.tables.append(table_file)
        self.problems += table_file.list_problems()
