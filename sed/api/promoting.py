"""`promote`: changing a registered model's champion by hand."""

from sed.errors import SedError
from sed.tracking.promotion import PromotionRecord, read_history, set_champion
from sed.tracking.registry import Registry
from sed.tracking.store import create_client, translate_mlflow_errors


def promote(
    model: str,
    *,
    version: int | None = None,
    rollback: bool = False,
    reason: str | None = None,
    tracking_uri: str | None = None,
) -> PromotionRecord:
    """Make a version the champion, whatever the policy says. The old champion becomes `previous`.

    Args:
        model: A registered model such as `sed-block`, or a version's URI.
        version: The default is the challenger.
        rollback: Whether to restore the previous champion instead.
        reason: Recorded with the user and the time.
        tracking_uri: MLflow's store.

    Raises:
        SedError: If there is no such version, or it is the champion already.
    """
    is_uri = model.startswith("models:/")
    if rollback + (version is not None) + is_uri > 1:
        raise SedError("give only one of a URI, `--version` and `--rollback`")
    registry = Registry(create_client(tracking_uri, create=False))
    if is_uri or version is not None:
        uri = model if is_uri else f"models:/{model}/{version}"
    else:
        alias = "previous" if rollback else "challenger"
        with translate_mlflow_errors():
            if alias not in registry.client.get_registered_model(model).aliases:
                raise SedError(f"{model} has no version with the alias {alias}; choose one with `--version`")
        uri = f"models:/{model}@{alias}"
    return set_champion(
        registry, registry.get_version(uri), reason or "by hand", "rollback" if rollback else "promotion"
    )


def list_promotions(model: str, *, tracking_uri: str | None = None) -> list[PromotionRecord]:
    """Return the promotions and rollbacks of the registered `model`, oldest first. Raises `SedError` if unknown."""
    return read_history(Registry(create_client(tracking_uri, create=False)), model)
