"""Moving the aliases `challenger`, `champion` and `previous`, with a record of each change."""

import json
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Literal

from mlflow.entities.model_registry import ModelVersion

from sed.errors import SedError
from sed.tasks.comparison import ValidatedModel
from sed.tracking.logged_models import read_fold_models
from sed.tracking.policy import Decision, Policy, ValidationCounter
from sed.tracking.registry import Registry
from sed.tracking.runs import MAX_TEXT_LENGTH, get_context_tags
from sed.tracking.store import translate_mlflow_errors

_HISTORY_PREFIX = "history."
_MAX_REASON_LENGTH = 600  # escaped as JSON, it still fits in a tag


@dataclass(frozen=True)
class PromotionRecord:
    """One change of a registered model's champion.

    Attributes:
        version, previous: The new champion's version, and the old one's if there was one.
        time: In ISO 8601, in UTC.
    """

    name: str
    version: int
    previous: int | None
    action: Literal["promotion", "rollback"]
    user: str
    time: str
    reason: str


def apply_promotion_policy(
    registry: Registry,
    version: ModelVersion,
    challenger: ValidatedModel,
    policy: Policy,
    count_validation: ValidationCounter,
) -> Decision:
    """Make `version`, which holds `challenger`, the challenger, and the champion if `policy` says so.

    A version is judged once. The tag `promoted` is set last, so that an interrupted promotion is completed.
    """
    client, name, number = registry.client, version.name, str(version.version)
    champion_number = registry.get_aliases(name).get("champion")
    if "promoted" in version.tags:
        return Decision(champion_number == number, f"it was judged earlier: {version.tags.get('promotion', 'by hand')}")
    client.set_registered_model_alias(name, "challenger", number)
    if champion_number == number:
        decision = Decision(True, version.tags.get("promotion", "it was promoted by hand"))
        if not any(key.startswith(_HISTORY_PREFIX) for key in version.tags):
            _record_change(registry, version, registry.get_aliases(name).get("previous"), "promotion", decision.reason)
        _set_tags(registry, name, number, {"promoted": True})
        return decision
    while True:
        decision = _judge_challenger(registry, name, champion_number, challenger, policy, count_validation)
        # Another process may have changed the champion during the comparison.
        if champion_number == (champion_number := registry.get_aliases(name).get("champion")):
            break
    tags: dict[str, object] = {"promotion": decision.reason}
    if decision.interval:
        low, high = decision.interval
        tags |= {"compared_with": champion_number, "gain": decision.gain, "gain_low": low, "gain_high": high}
    _set_tags(registry, name, number, tags)
    if not decision.is_promoted:
        _set_tags(registry, name, number, {"promoted": False})
    elif champion_number != number:
        set_champion(registry, version, decision.reason)
    return decision


def _judge_challenger(
    registry: Registry,
    name: str,
    champion_number: str | None,
    challenger: ValidatedModel,
    policy: Policy,
    count_validation: ValidationCounter,
) -> Decision:
    if not champion_number:
        return policy.decide_promotion(challenger, None, count_validation)
    uri = f"models:/{name}/{champion_number}"
    try:
        model = registry.read_model(uri)
    except SedError as error:
        return Decision(False, f"the champion cannot be read: {error}")
    champion = ValidatedModel(model, read_fold_models(registry.client, registry.get_version(uri).run_id))
    return policy.decide_promotion(challenger, champion, count_validation)


def set_champion(
    registry: Registry, version: ModelVersion, reason: str, action: Literal["promotion", "rollback"] = "promotion"
) -> PromotionRecord:
    """Make `version` the champion, and the old champion `previous`.

    After a rollback, the old champion is no longer `challenger`, nor tagged as promoted.

    Raises:
        SedError: If `version` is the champion already.
    """
    client, name, number = registry.client, version.name, str(version.version)
    with translate_mlflow_errors():
        aliases = registry.get_aliases(name)
        if (previous := aliases.get("champion")) == number:
            raise SedError(f"version {number} of {name} is already its champion")
        if previous:
            client.set_registered_model_alias(name, "previous", previous)
        client.set_registered_model_alias(name, "champion", number)
        record = _record_change(registry, version, previous, action, reason)
        if previous and action == "rollback":
            if aliases.get("challenger") == previous:
                client.delete_registered_model_alias(name, "challenger")
            explanation = f"it was rolled back by {record.user} at {record.time}: {reason}"
            _set_tags(registry, name, previous, {"promotion": explanation, "promoted": False})
        _set_tags(registry, name, number, {"promotion": reason, "promoted": True})
    return record


def read_history(registry: Registry, name: str) -> list[PromotionRecord]:
    """Return the recorded changes of a registered model's champion, oldest first."""
    entries, token = list[tuple[str, str]](), None
    with translate_mlflow_errors():
        registry.client.get_registered_model(name)
        while True:
            page = registry.client.search_model_versions(f"name = '{name}'", page_token=token)
            entries += [tag for version in page for tag in version.tags.items() if tag[0].startswith(_HISTORY_PREFIX)]
            if not (token := page.token):
                return [PromotionRecord(**json.loads(value)) for _, value in sorted(entries)]


def _record_change(
    registry: Registry,
    version: ModelVersion,
    previous: str | None,
    action: Literal["promotion", "rollback"],
    reason: str,
) -> PromotionRecord:
    now = datetime.now(UTC)
    record = PromotionRecord(
        name=version.name,
        version=int(version.version),
        previous=int(previous) if previous else None,
        action=action,
        user=get_context_tags().get("mlflow.user", "unknown"),
        time=now.isoformat(timespec="seconds"),
        reason=reason[:_MAX_REASON_LENGTH],
    )
    text = json.dumps(asdict(record), ensure_ascii=False)
    _set_tags(registry, version.name, version.version, {f"{_HISTORY_PREFIX}{now:%Y%m%dT%H%M%S.%f}": text})
    return record


def _set_tags(registry: Registry, name: str, number: str, tags: dict[str, object]) -> None:
    for key, value in tags.items():
        registry.client.set_model_version_tag(name, number, key, str(value)[:MAX_TEXT_LENGTH])
