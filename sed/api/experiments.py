"""The steps that `train` and `search` share: the final trainings, lineage, and registration."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sed.api.requests import TrainingRequest, TrainingResult
from sed.errors import redact_credentials
from sed.execution.jobs import Job, Runner
from sed.inference.model_file import AnyModel
from sed.progress import log_message
from sed.search.candidates import Candidate
from sed.tasks.base import StoreMetadata
from sed.tasks.comparison import ValidatedModel
from sed.tasks.folds import assemble_model
from sed.tracking.promotion import apply_promotion_policy
from sed.tracking.registration import register_model
from sed.tracking.registry import MODEL_NAME, Registry, format_version_uri
from sed.tracking.runs import DataReference, Run
from sed.training.results import TrainingSpec, TrainingState


@dataclass(frozen=True)
class DataLineage:
    """What identifies a training's data in MLflow: two data sets, and `tags` for its runs."""

    training: DataReference
    validation: DataReference
    tags: dict[str, object]

    def log_to(self, run: Run) -> None:
        """Log both data sets as inputs of `run`."""
        run.log_datasets([self.training, self.validation])


def describe_data(data: Path, metadata: StoreMetadata, validation_folds: Sequence[int]) -> DataLineage:
    """Return the lineage of a training on `data`."""
    training_digest, validation_digest = metadata.fingerprint(metadata.folds), metadata.fingerprint(validation_folds)
    profile = {"class_count": len(metadata.classes), "synthetic": metadata.synthetic}
    validation_profile = profile | {"folds": list(validation_folds)}
    return DataLineage(
        DataReference(metadata.bank, training_digest, "training", data, profile | {"folds": list(metadata.folds)}),
        DataReference(f"{metadata.bank} (validation)", validation_digest, "validation", data, validation_profile),
        {
            "bank": metadata.bank,
            "synthetic": metadata.synthetic,
            "training_data": training_digest,
            "validation_data": validation_digest,
        },
    )


def train_final_models(
    runner: Runner, folds: Mapping[Candidate, Sequence[int]]
) -> tuple[dict[Candidate, tuple[AnyModel, list[TrainingState]]], list[str]]:
    """Validate each candidate on those of its `folds` that have no checkpoint, then train it on all training folds.

    Returns:
        Each model with its folds' results, and an error message for each candidate that has none.
    """
    failures: dict[Candidate, str] = {}

    def run_jobs(jobs: Mapping[Job, Candidate]) -> Iterator[Job]:
        for job in runner.run_jobs(list(jobs), should_stop=lambda: len(failures) == len(folds)):
            if job.failure:
                failures.setdefault(jobs[job], f"{job.name}: {job.failure}")
            else:
                yield job

    fold_jobs = {candidate.get_job(fold): candidate for candidate in folds for fold in folds[candidate]}
    for job in run_jobs(fold_jobs):
        fold_jobs[job].report_fold(job)
    final_jobs = {
        candidate.get_job(None if candidate.spec.recipe.refit else folds[candidate][0]): candidate
        for candidate in folds
        if candidate not in failures
    }
    trained = {final_jobs[job]: job for job in run_jobs(final_jobs)}
    calls = [
        (
            candidate.spec,
            [candidate.get_job(fold).load_full_state() for fold in folds[candidate]],
            job.load_full_state(),
        )
        for candidate, job in trained.items()
    ]
    models = zip(trained, runner.map_calls(assemble_model, calls), calls, strict=True)
    return {candidate: (model, results) for candidate, model, (_, results, _) in models}, list(failures.values())


def publish_model(run: Run, validated: ValidatedModel, request: TrainingRequest, spec: TrainingSpec) -> TrainingResult:
    """If the request has a `name`, register the model that `run` has logged, and apply the promotion policy."""
    provenance, labels = validated.model.info.provenance, validated.model.info.labels
    metrics = request.task.get_metrics(validated.model)
    undetected = tuple(provenance.get("undetected_classes", ()))
    metrics_text = " and ".join(f"{name} {value:.3f}" for name, value in metrics.items())
    log_message(f"The {labels} model is trained; its folds gave {metrics_text}.")
    if not request.name:
        return TrainingResult(f"runs:/{run.id}/{MODEL_NAME}", run.id, labels, metrics, undetected)
    version = register_model(run, f"{request.name}-{labels}", validated.model)
    count_validation = partial(request.task.count_validation, request.data, spec)
    decision = apply_promotion_policy(Registry(run.client), version, validated, request.policy, count_validation)
    status = "champion" if decision.is_promoted else "not champion"
    log_message(f"{version.name} version {version.version} is {status}: {decision.reason}.")
    if not decision.is_promoted and not undetected:
        store = ["--tracking-uri", redact_credentials(request.tracking_uri)] if request.tracking_uri else []
        command = ["sedlab", "promote", version.name, "--version", str(version.version), *store]
        log_message(f"To promote it anyway: {shlex.join(command)}")
    return TrainingResult(format_version_uri(version), run.id, labels, metrics, undetected, decision)
