"""`demo`: search, promotion, evaluation and detection, on synthetic sounds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sed.annotations.events import Event
from sed.api.evaluation import EvaluationResult, evaluate
from sed.api.loading import load
from sed.api.searching import search
from sed.datasets.manifest import SYNTHETIC_MARKER
from sed.datasets.synthetic import write_synthetic_dataset
from sed.errors import SedError
from sed.progress import log_message

_DIRECTORY = Path("sedlab-demo")
_EXAMPLE = Path("siren", "siren-07.wav")  # in a test fold
TRIALS = 4
TEST_SETTINGS: dict[str, Any] = {"seconds": 5}
TRAINING_SETTINGS: dict[str, Any] = {"min_hours": 0.75, "epochs": 3}


@dataclass(frozen=True)
class DemoResult:
    """The `uris` of the instant and the block model, their `evaluation`, and the `events` in the file `example`."""

    uris: list[str]
    evaluation: EvaluationResult
    example: Path
    events: list[Event]


def demo(*, tracking_uri: str | None = None) -> DemoResult:
    """Run the main job in `sedlab-demo` under the current directory, and register `sed-instant` and `sed-block`.

    Raises:
        SedError: If `sedlab-demo/bank` exists and the demo did not write it.
    """
    data = _DIRECTORY / "bank"
    if data.exists() and not (data / SYNTHETIC_MARKER).exists():
        raise SedError(f"{data}: was not written by the demo; run the demo in another directory")
    log_message(f"Writing a synthetic data set to {data}")
    write_synthetic_dataset(data)
    options: dict[str, Any] = {"tracking_uri": tracking_uri, "overwrite": True, **TEST_SETTINGS}
    log_message(f"Searching: {TRIALS} trials over folds 3, 4 and 2, for instant and then for block labels")
    result = search(data, trials=TRIALS, output=_DIRECTORY / "search.html", **options, **TRAINING_SETTINGS)
    uris = [winner.uri for winner in result.winners]
    log_message("Testing the winners on folds 7 and 8")
    evaluation = evaluate(data, model=uris, output=_DIRECTORY / "report.html", **options)
    events = load(uris[0], tracking_uri=tracking_uri).detect(data / _EXAMPLE)
    return DemoResult(uris, evaluation, data / _EXAMPLE, events)
