"""From finished trainings to a classifier's model file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sed.features.clip_store import ClipFeatureStore
from sed.inference.model_file import ClassifierInfo, ClassifierModel, Member
from sed.tasks.classification.fold_data import get_front_end, split_clips
from sed.tasks.classification.fusion import FoldScores, fit_overall_weights, pack_fold_scores
from sed.training.results import TrainingState
from sed.training.settings import ClipRecipe


def assemble_classifier(
    recipe: ClipRecipe,
    store: ClipFeatureStore,
    results: Sequence[TrainingState],
    final: TrainingState,
    provenance: dict[str, Any],
) -> ClassifierModel:
    """Return a model of one member, `final`'s. Its weight is the inverse temperature that fits the inner clips."""
    folds = {}
    for result in results:
        assert result.fold is not None
        _, inner, held_out = split_clips(store, result.fold)
        folds[result.fold] = FoldScores(
            result.arrays["inner"][None], store.labels[inner], result.arrays["held"][None], store.labels[held_out]
        )
    _, _, unseen = split_clips(store, final.fold)
    seen = np.delete(np.arange(len(store.labels)), unseen)
    digests = store.info.audio_digests or [[digest] for digest in store.info.clips]
    arrays = final.get_arrays("member")
    if graph := store.read_asset("encoder"):
        arrays["encoder"] = np.frombuffer(graph, np.uint8)
    member = Member(
        network=recipe.network, front_end=get_front_end(recipe, store), weight=fit_overall_weights(folds)[0]
    )
    info = ClassifierInfo(
        classes=tuple(store.info.classes),
        members=(member,),
        vote=False,
        provenance=provenance | {"training_data": store.info.fingerprint(store.info.folds)},
        training_clips=tuple(sorted({digest for index in seen for digest in digests[index]})),
    )
    return ClassifierModel(info, (arrays,), pack_fold_scores(folds))
