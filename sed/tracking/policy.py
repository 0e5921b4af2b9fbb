"""The promotion policy: whether a challenger replaces the champion. This module does not import mlflow."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import yaml
from pydantic import Field

from sed.annotations.text import read_text
from sed.config import Config
from sed.errors import SedError, format_name_list
from sed.files import REGISTRY_DIRECTORY
from sed.tasks.comparison import Estimate, NotComparable, ValidatedModel, ValidationCounts
from sed.tasks.registry import get_task

type ValidationCounter = Callable[[Sequence[ValidatedModel]], ValidationCounts]


@dataclass(frozen=True)
class Decision:
    """The policy's result.

    Attributes:
        gain: The challenger's score minus the champion's, or None if they were not compared.
        interval: The confidence interval of `gain`.
        recording_count: The source recordings on which they were compared.
    """

    is_promoted: bool
    reason: str
    gain: float | None = None
    interval: tuple[float, float] | None = None
    recording_count: int = 0


class Policy(Config):
    """The settings that `registry/policy.yaml` describes."""

    min_skill: float = Field(ge=0, le=1)
    confidence: float = Field(ge=0, lt=1)
    margin: float = Field(ge=-1, le=1)
    max_class_drop: float = Field(ge=0, le=1)
    class_confidence: float = Field(ge=0, lt=1)
    allow_removed_classes: bool
    min_recordings: int = Field(ge=2)
    min_class_fraction: float = Field(gt=0, le=1)
    real_replaces_synthetic: bool

    def decide_promotion(
        self, challenger: ValidatedModel, champion: ValidatedModel | None, count_validation: ValidationCounter
    ) -> Decision:
        """Decide whether `challenger` replaces `champion`. `count_validation` scores models on its validation data."""
        info, task = challenger.model.info, get_task(challenger.model.info.labels)
        if undetected := info.provenance.get("undetected_classes"):
            return Decision(False, f"it does not detect {format_name_list(undetected, 10)} in its own training data")
        score_name, score, chance = task.measure_skill(challenger.model)
        if math.isnan(score):
            return Decision(False, f"its {score_name} is undefined: a validation fold had no positive prediction")
        if score < chance + self.min_skill * (1 - chance):
            return Decision(False, f"its {score_name} of {score:.3f} is near chance, which is {chance:.3f}")
        if champion is None:
            return Decision(True, "there was no champion")
        is_synthetic, was_synthetic = (item.model.info.provenance["synthetic"] for item in (challenger, champion))
        if self.real_replaces_synthetic and was_synthetic and not is_synthetic:
            return Decision(True, "the champion was trained on synthetic sounds")
        if is_synthetic and not was_synthetic:
            return Decision(False, "it was trained on synthetic sounds, and the champion on real ones")
        removed = [label for label in champion.model.info.classes if label not in info.classes]
        if removed and not self.allow_removed_classes:
            return Decision(False, f"it lacks the champion's classes {format_name_list(removed, 10)}")
        try:
            return self._compare_models(challenger, champion, count_validation)
        except NotComparable as error:
            return Decision(False, f"it cannot be compared with the champion: {error}")

    def _compare_models(
        self, challenger: ValidatedModel, champion: ValidatedModel, count_validation: ValidationCounter
    ) -> Decision:
        try:
            self._check_coverage(counts := count_validation([challenger, champion]))
        except NotComparable:
            new, old = challenger.model.info.provenance, champion.model.info.provenance
            is_leaked = new.get("leaked_validation_clips") or old.get("leaked_validation_clips")
            if is_leaked or new["validation_data"] != old["validation_data"]:
                raise
            # The recorded scores are from the same data. Unpaired, each is taken to have the challenger's error.
            self._check_coverage(counts := count_validation([challenger]))
            name = get_task(challenger.model.info.labels).score_name
            gain = Estimate(new[name] - old[name], math.sqrt(2) * counts.estimate_score().standard_error)
            scores = f"its {name} is {new[name]:.3f} and the champion's {old[name]:.3f} on the same validation data"
            return self._decide_on_gain(gain, {}, counts.recording_count, scores, "unpaired")
        scores = (
            f"it scores {counts.estimate_score(0).value:.3f} and the champion {counts.estimate_score(1).value:.3f} "
            f"on {counts.recording_count} validation recordings"
        )
        return self._decide_on_gain(*counts.estimate_gain(), counts.recording_count, scores, "paired")

    def _check_coverage(self, counts: ValidationCounts) -> None:
        defined = set(counts.list_defined_classes())
        missing = [label for label in counts.classes if label not in defined]
        if counts.recording_count < self.min_recordings or len(defined) < self.min_class_fraction * len(counts.classes):
            raise NotComparable(
                f"{counts.recording_count} validation recordings can be scored by networks of both that were not "
                f"trained on them, and the policy needs {self.min_recordings} with "
                f"{self.min_class_fraction:.0%} of the classes. Add new recordings of "
                f"{format_name_list(missing, 10) if missing else 'any class'}"
            )

    def _decide_on_gain(
        self, gain: Estimate, class_gains: dict[str, Estimate], recording_count: int, scores: str, method: str
    ) -> Decision:
        from scipy.special import stdtrit

        radius = float(stdtrit(recording_count - 1, (1 + self.confidence) / 2)) * gain.standard_error
        low, high = gain.value - radius, gain.value + radius
        class_quantile = NormalDist().inv_cdf((1 + self.class_confidence) / 2)
        regressions = [
            f"{label} by {-value:.3f}"
            for label, (value, error) in class_gains.items()
            if -value > max(self.max_class_drop, class_quantile * error)
        ]
        if high < min(0, self.margin):
            verdict = "it is worse"
        elif low <= self.margin:
            verdict = "the difference is within noise" if low <= 0 else f"the gain may be under {self.margin:g}"
        elif regressions:
            verdict = f"it is better on average, but regresses on {format_name_list(regressions, 10)}"
        else:
            verdict = "it is better" if low > 0 else "it is within the policy's margin"
        interval = f"{gain.value:+.3f}, {method} {self.confidence:.0%} interval {low:+.3f} to {high:+.3f}"
        is_promoted = low > self.margin and not regressions
        return Decision(is_promoted, f"{verdict}; {scores} ({interval})", gain.value, (low, high), recording_count)


def load_policy(path: str | os.PathLike[str] | None = None) -> Policy:
    """Return the bundled policy, overridden by the YAML file at `path`, or else at `SEDLAB_POLICY`.

    Raises:
        SedError: If the file is missing or invalid.
    """
    values = _read_settings(source := REGISTRY_DIRECTORY / "policy.yaml")
    if path := path or os.environ.get("SEDLAB_POLICY"):
        values |= _read_settings(source := Path(path))
    return Policy.parse(values, source=source)


def _read_settings(path: Path) -> dict[str, object]:
    if not path.is_file():
        raise SedError(f"{path}: no such policy file")
    try:
        values = yaml.safe_load(read_text(path)) or {}
    except yaml.YAMLError as error:
        raise SedError(f"{path}: not YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(values, dict):
        raise SedError(f"{path}: a policy holds lines of `setting: value`")
    return values
