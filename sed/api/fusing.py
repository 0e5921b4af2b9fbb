"""`train --recipe fusion`: one classifier from several trained ones."""

from collections.abc import Sequence
from pathlib import Path

from sed.api.experiments import describe_data, publish_model
from sed.api.loading import fetch_classifier
from sed.api.requests import TrainingRequest, TrainingResult
from sed.errors import SedError
from sed.progress import log_message
from sed.tasks.classification.comparison import copy_validation_clips
from sed.tasks.classification.data import find_training_data
from sed.tasks.classification.fusion import fuse_models
from sed.tasks.comparison import ValidatedModel
from sed.tracking.lifecycle import open_run
from sed.tracking.logged_models import log_model
from sed.tracking.store import create_client
from sed.training.results import TrainingSpec
from sed.training.settings import DatasetSettings


def train_fusion(
    request: TrainingRequest, members: Sequence[str], output: Path | None, *, vote: bool
) -> TrainingResult:
    """Fit the weights of `members`, and track the fused model.

    Raises:
        SedError: If there are fewer than two members, or one was not trained on the request's data.
    """
    if len(set(members)) < 2:
        raise SedError("a fusion needs two or more trained classifiers, as in `--members gmm.sed,cnn.sed`")
    models = {uri: fetch_classifier(uri, request.tracking_uri) for uri in members}
    settings = DatasetSettings.from_config(request.recipe)
    for uri, member_model in models.items():
        if not (metadata := find_training_data(request.data, member_model.info.provenance["training_data"], settings)):
            raise SedError(f"{uri} was not trained on the clips, labels and folds of {request.data}")
    assert metadata is not None
    model, fold_metrics = fuse_models(models, vote=vote)
    validated = ValidatedModel(copy_validation_clips(model, models.values()))
    labels, lineage = model.info.labels, describe_data(request.data, metadata, list(fold_metrics))
    with open_run(create_client(request.tracking_uri), "train-fusion", request.experiment) as run:
        run.log_params({**request.recipe.get_settings(), "labels": labels, "members": ",".join(models)})
        run.set_tags(lineage.tags | {"labels": labels})
        lineage.log_to(run)
        for fold, metrics in fold_metrics.items():
            run.log_metrics({f"{name}_fold{fold}": value for name, value in metrics.items()})
        for member in model.info.members:
            log_message(f"{member.network} on {member.front_end.name}: weight {member.weight:.3g}")
        if output:
            validated.model.save(output)
        log_model(run, validated, lineage.validation)
        return publish_model(run, validated, request, TrainingSpec(request.recipe, request.data, labels))
