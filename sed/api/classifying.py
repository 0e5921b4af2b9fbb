"""`classify`: one label per clip."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from sed.annotations.writing import create_table_writer, escape_filename, escape_formula, open_utf8
from sed.api.audio_inputs import AudioInputs, ErrorLog, PathArgument
from sed.api.loading import fetch_classifier
from sed.errors import SedError
from sed.inference.classifier import Classifier, Prediction
from sed.inference.model_file import ClassifierModel
from sed.outputs import OutputKind, check_output, write_output
from sed.parallel import get_cpu_count, map_in_workers
from sed.progress import track_progress


class ClipLabel(NamedTuple):
    """One class of one clip, with its probability."""

    filename: str
    label: str
    confidence: float


@dataclass(frozen=True)
class ClassificationResult:
    """The `top` most probable `labels` of each clip, in input order, and one message in `errors` per failed input."""

    labels: list[ClipLabel]
    errors: list[str]


class _ClassificationWorker:
    """A picklable, callable classifier that returns a clip's prediction or its error."""

    def __init__(self, model: ClassifierModel) -> None:
        self._model, self._classifier = model, Classifier(model)

    def __reduce__(self) -> tuple[Any, ...]:
        return _ClassificationWorker, (self._model,)

    def __call__(self, source: Path | bytes) -> Prediction | SedError:
        try:
            return self._classifier.classify(source)
        except SedError as error:
            return error


def classify_sources(
    model: ClassifierModel, sources: Sequence[Path | bytes], workers: int
) -> Iterator[Prediction | SedError]:
    """Yield the prediction or the error of each source, in order, computed by up to `workers` in parallel."""
    with map_in_workers(_ClassificationWorker(model), sources, workers=workers, chunk_size=16) as results:
        yield from track_progress(results, "Classifying", len(sources)) if len(sources) > 1 else results


def classify(
    audio: PathArgument | Sequence[PathArgument],
    *,
    model: PathArgument = "models:/sed-classifier@champion",
    output: PathArgument | TextIO | None = None,
    overwrite: bool = False,
    top: int = 1,
    workers: int | None = None,
    tracking_uri: str | None = None,
) -> ClassificationResult:
    """Classify audio clips.

    Args:
        audio: Files, directories, wildcard patterns, or `-` for a file on stdin.
        model: The path or MLflow URI of a classifier.
        output: A `.tsv`, `.csv` or `.json` file, or a text stream, for the table.
        overwrite: Whether to replace a table that is not an unchanged output of `classify`.
        top: The number of labels per clip, most probable first.
        workers: Clips to classify in parallel. By default, one per core.
        tracking_uri: The MLflow store that resolves `model`.

    Returns:
        The labels. A clip that cannot be read is listed in `errors` and does not stop the others.

    Raises:
        SedError: If there is no input, the model is not a classifier, or `output` may not be replaced.
    """
    if top < 1:
        raise SedError(f"`top` must be at least 1, not {top}")
    errors, labels = ErrorLog(), list[ClipLabel]()
    inputs = AudioInputs(audio, errors)
    if isinstance(output, str | os.PathLike):
        inputs.check_not_input(Path(output))
        check_output(Path(output), OutputKind.TABLE, overwrite=overwrite)
    results = classify_sources(fetch_classifier(model, tracking_uri), inputs.read_sources(), workers or get_cpu_count())

    def generate_labels() -> Iterator[ClipLabel]:
        for name, result in zip(inputs.names, results, strict=True):
            if isinstance(result, SedError):
                errors.add(result)
                continue
            for label, confidence in islice(result.probabilities.items(), top):
                labels.append(ClipLabel(name, label, confidence))
                yield labels[-1]

    rows = generate_labels()
    if output is None:
        list(rows)
    elif not isinstance(output, str | os.PathLike):
        _write_labels(output, rows, ".tsv")
    elif first := next(rows, None):  # if every clip fails, an existing table is kept
        with write_output(Path(output), OutputKind.TABLE, overwrite=overwrite) as path, open_utf8(path) as file:
            _write_labels(file, chain([first], rows), Path(output).suffix.lower())
    return ClassificationResult(labels, errors.messages)


def _write_labels(file: TextIO, rows: Iterable[ClipLabel], suffix: str) -> None:
    if suffix == ".json":
        records = [row._asdict() | {"confidence": round(row.confidence, 4)} for row in rows]
        print(json.dumps(records, indent=1), file=file)
        return
    table = create_table_writer(file, "," if suffix == ".csv" else "\t")
    table.writerow(ClipLabel._fields)
    table.writerows([escape_filename(row.filename), escape_formula(row.label), f"{row.confidence:.4f}"] for row in rows)
