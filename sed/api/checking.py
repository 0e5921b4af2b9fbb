"""`check`: the contents and the problems of a data set or a feature store."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

from sed.annotations.reading import TABLE_SUFFIXES
from sed.datasets.loading import DatasetOptions, survey_dataset
from sed.datasets.manifest import BACKGROUND_LABEL, Dataset, Recording, Split, TaskName
from sed.errors import SedError
from sed.features.clip_store import ClipFeatureStore, is_clip_store
from sed.features.mixture_store import MixtureFeatureStore
from sed.tasks.detection.data import choose_analysis_range, select_usable_labels
from sed.training.recipes import load_data_recipe
from sed.training.settings import AnyRecipe, ClipRecipe, Recipe


@dataclass(frozen=True)
class ClassSummary:
    """The amount of data of one class.

    Attributes:
        seconds: The duration of its events, or of its files for `general` and for a classifier.
        fold_file_counts: By fold, the files that hold the class; for a classifier, those that the fold holds out.
    """

    name: str
    file_count: int
    event_count: int
    seconds: float
    fold_file_counts: dict[int, int]


@dataclass(frozen=True)
class CheckResult:
    """What `check` found. Training accepts the data if `problems` is empty.

    Attributes:
        overview: Lines that give the totals and the folds.
        task: The task that the data was read for. None for a feature store.
        tables: The tables that labels were read from, except the onset files of class directories.
        notes: What was read, derived or left out.
    """

    overview: list[str]
    task: TaskName | None = None
    classes: list[ClassSummary] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def format_lines(self) -> list[str]:
        """Return everything but the problems as text, with a table that starts with class name and file count."""
        lines = list(self.overview)
        if self.classes:
            width = max(len("class"), *(len(summary.name) for summary in self.classes))
            is_detection = self.task == "detection"
            columns = "files  events  minutes  files in each fold" if is_detection else "clips  held out in each fold"
            lines += ["", f"{'class':{width}}  {columns}"]
            for summary in self.classes:
                events = f"{summary.event_count:6}  {summary.seconds / 60:7.1f}  " if is_detection else ""
                folds = " ".join(f"{count:3}" for count in summary.fold_file_counts.values())
                lines.append(f"{summary.name:{width}}  {summary.file_count:5}  {events}{folds}")
        if self.notes:
            lines += ["", *self.notes]
        if len(self.tables) > 1:
            lines.append(f"All {len(self.tables)} tables that were read: {', '.join(self.tables)}.")
        return lines


def _format_folds(folds: Iterable[int]) -> str:
    return ", ".join(map(str, folds)) or "none"


def _summarize_class(name: str, recordings: Sequence[Recording], fold_file_counts: dict[int, int]) -> ClassSummary:
    durations = [event.offset - event.onset for item in recordings for event in item.events if event.label == name]
    seconds = sum(durations or [recording.duration for recording in recordings])
    return ClassSummary(name, len(recordings), len(durations), seconds, fold_file_counts)


def _summarize_detection(dataset: Dataset) -> tuple[list[str], list[ClassSummary]]:
    by_class = defaultdict(list)
    for recording in dataset.recordings:
        is_negative = recording.labelled_spans and not recording.classes
        for label in {BACKGROUND_LABEL} if is_negative else recording.classes:
            by_class[label].append(recording)
    folds, summaries = dataset.train_folds + dataset.test_folds, []
    for label in sorted(by_class, key=lambda label: (label == BACKGROUND_LABEL, label)):
        counts = Counter(recording.fold for recording in by_class[label])
        summaries.append(_summarize_class(label, by_class[label], {fold: counts[fold] for fold in folds}))
    train_folds, test_folds = _format_folds(dataset.train_folds), _format_folds(dataset.test_folds)
    files = f"{len(dataset.recordings)} {'synthetic ' * dataset.is_synthetic}files, {len(dataset.classes)} classes"
    return [files, f"Training and validation folds: {train_folds}. Test folds: {test_folds}."], summaries


def _summarize_classification(dataset: Dataset) -> tuple[list[str], list[ClassSummary]]:
    by_class = defaultdict(list)
    for recording in dataset.recordings:
        by_class[str(recording.label)].append(recording)
    held_out = {
        fold: Counter(recording.label for recording in compress(dataset.recordings, splits == Split.TEST))
        for fold, splits in dataset.splits.items()
    }
    summaries = [
        _summarize_class(label, by_class[label], {fold: counts[label] for fold, counts in held_out.items()})
        for label in dataset.classes
    ]
    return [f"{len(dataset.recordings)} clips, {len(by_class)} classes. Folds: {_format_folds(held_out)}."], summaries


def _check_channels(dataset: Dataset, recipe: AnyRecipe) -> list[str]:
    return [
        f"{recording.path}: bimfcc needs a left and a right channel, but this has {recording.channel_count}"
        for recording in dataset.recordings
        if recipe.features == "bimfcc" and recording.channel_count != 2
    ]


def check(
    data: Path | str,
    *,
    recipe: AnyRecipe | str = "default",
    layout: str | None = None,
    label_column: str | None = None,
    file_column: str | None = None,
) -> CheckResult:
    """Read a data set as `train` does with `recipe`, and report its contents and all its problems.

    Args:
        data: A directory, a table or a feature store.
        recipe: A recipe, its name or its YAML file. It decides the task.
        layout: The layouts to read, separated by commas. None selects those that recognize `data`.
        label_column: The header of the tables' label column. None selects it by its conventional names.
        file_column: The same for the column of file names.

    Raises:
        SedError: If `data` does not exist, or is a file that is neither a table nor a feature store.
    """
    data, recipe = Path(data), load_data_recipe(recipe) if isinstance(recipe, str) else recipe
    if data.is_file() and data.suffix.lower() not in TABLE_SUFFIXES:
        return CheckResult(describe_feature_store(data))
    task: TaskName = "classification" if isinstance(recipe, ClipRecipe) else "detection"
    dataset = survey_dataset(data, task=task, options=DatasetOptions(layout, label_column, file_column))
    problems = dataset.problems + _check_channels(dataset, recipe)
    if isinstance(recipe, Recipe) and not problems:
        try:
            dataset = select_usable_labels(dataset, recipe.network)
            choose_analysis_range(dataset, recipe)
        except SedError as error:
            problems.append(str(error))
    overview, classes = (_summarize_detection if task == "detection" else _summarize_classification)(dataset)
    overview[0] = f"{data}: {overview[0]}"
    return CheckResult(overview, task, classes, dataset.tables, dataset.notes, problems)


def describe_feature_store(path: Path) -> list[str]:
    """Return lines that give the features, classes and folds of the feature store at `path`."""
    if is_clip_store(path):
        with ClipFeatureStore(path) as clip_store:
            metadata = clip_store.info
        features = f"{metadata.front_end.name} features at {metadata.front_end.rate} Hz"
        return [
            f"{path}: {features} of {len(metadata.clips)} clips from {metadata.bank}",
            f"classes: {', '.join(metadata.classes)}",
            f"folds: {_format_folds(metadata.folds)}",
        ]
    lines = []
    for split in ("train", "test"):
        with MixtureFeatureStore(path, split) as store:
            info, hours = store.info, len(store.features) / store.info.front_end.frame_rate / 3600
            lines.append(
                f"{split}: {len(store.instances)} instances, {hours:.2f} hours, folds {_format_folds(info.folds)}"
            )
    title = f"{path}: {info.front_end.name} features of the {'synthetic ' * info.synthetic}data set {info.bank}"
    return [title, f"classes: {', '.join(info.classes)}", *lines]
