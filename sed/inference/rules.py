"""Overriding a model's event rules."""

from collections.abc import Mapping, Sequence

from sed.annotations.text import parse_number
from sed.errors import SedError
from sed.inference.model_file import EventRule

PerClass = float | Mapping[str, float] | None


def parse_per_class(texts: Sequence[str], classes: Sequence[str]) -> dict[str, float]:
    """Parse values such as `0.8`, for every class, and `dog=0.9`, which takes precedence."""
    values: dict[str, float] = {}
    for label, _, text in sorted((text.rpartition("=") for text in texts), key=lambda parts: bool(parts[0])):
        values |= dict.fromkeys(
            [label.strip()] if label else classes, parse_number(text, label or "the value for all classes")
        )
    return values


def override_rules(rules: Mapping[str, EventRule], overrides: Mapping[str, PerClass]) -> tuple[EventRule, ...]:
    """Return `rules` with some fields replaced. Raises `SedError` for an unknown class or an invalid value."""
    changes: dict[str, dict[str, float]] = {label: {} for label in rules}
    for name, values in overrides.items():
        if values is not None:
            for label, value in (values if isinstance(values, Mapping) else dict.fromkeys(rules, values)).items():
                if label not in rules:
                    raise SedError(f"{name}: the model has no class {label!r}, only {', '.join(rules)}")
                changes[label][name] = value
    return tuple(_apply_changes(rule, changes[label], label) for label, rule in rules.items())


def _apply_changes(rule: EventRule, changes: Mapping[str, float], label: str) -> EventRule:
    new = EventRule.parse({**dict(rule), **changes}, source=label)
    if "release" in changes and new.release > new.threshold:
        raise SedError(f"{label}: the release {new.release:g} is above the threshold {new.threshold:g}")
    if "threshold" in changes and "release" not in changes:
        return new.replace(release=move_threshold(rule, new.threshold).release)
    return new


def move_threshold(rule: EventRule, threshold: float) -> EventRule:
    """Return `rule` with another threshold, and a release level whose odds keep their ratio to the threshold's."""
    ratio = (
        rule.release / (1 - rule.release) * (1 - rule.threshold) / rule.threshold
        if max(rule.threshold, rule.release) < 1
        else 1
    )
    release = ratio * threshold / (ratio * threshold + (1 - threshold))
    return rule.replace(threshold=threshold, release=min(release, threshold))
