"""Optuna's store: the record of a search, from which it resumes."""

import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import optuna
from optuna import Trial
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from sed.databases import acquire_database_lock, create_database_once, get_sqlite_path, translate_database_errors
from sed.errors import SedError, redact_credentials
from sed.search.schedule import Stage, StageHalving
from sed.search.space import Distributions
from sed.training.settings import Schedule

VERSION = 1
optuna.logging.set_verbosity(optuna.logging.ERROR)


def list_differences(
    stored: Mapping[str, Any], definition: Mapping[str, Any], defaults: Mapping[str, Any]
) -> list[str]:
    """Describe each way in which `definition` differs from a study's `stored` one.

    Keys that are identifiers are recipe settings. One that only `stored` has does not affect this recipe, and is
    ignored. One that `stored` lacks had its value in `defaults`.
    """
    current, defaults = json.loads(json.dumps([definition, defaults]))
    previous = {key: value for key, value in defaults.items() if f"the range of {key}" not in stored} | dict(stored)
    keys = [key for key in {**stored, **current} if key in current or not key.isidentifier()]
    return [
        f"{key} was {previous.get(key, 'not set')} and is now {current.get(key, 'not set')}"
        for key in keys
        if previous.get(key) != current.get(key)
    ]


def read_definitions(url: str, search: str | None = None) -> dict[str, dict[str, Any]]:
    """Return the stored definition of the `search`, or of every automatically named search, by name."""
    pattern = rf"({re.escape(search) if search else 'search-[0-9a-f]{8}'})-[a-z]+"
    with _connect_storage(url) as storage:
        return {
            match[1]: study.user_attrs["sedlab"]["definition"]
            for study in reversed(storage.get_all_studies())  # a search's first study decides
            if (match := re.fullmatch(pattern, study.study_name)) and "sedlab" in study.user_attrs
        }


def find_study_name(url: str, definition: Mapping[str, Any], defaults: Mapping[str, Any]) -> str | None:
    """Return the name of the automatically named search in `url` that has this `definition`, if there is one."""
    definitions = read_definitions(url).items()
    return next((name for name, stored in definitions if not list_differences(stored, definition, defaults)), None)


class StudyRecord:
    """One study. Its trials come in rounds: the first sample, and one more for each extension.

    A round is stored in full before any of its trials, so that a kill cannot change which trials are compared.

    Raises:
        SedError: If the study exists with another `definition`, or was not made by this version of sedlab.
    """

    def __init__(
        self,
        storage: RDBStorage,
        name: str,
        definition: Mapping[str, Any],
        schedule: Schedule,
        plan: Sequence[Stage],
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self.plan, self.pruner, self._storage = plan, StageHalving(schedule, plan), storage
        self.study = study = optuna.create_study(
            storage=storage, pruner=self.pruner, study_name=name, direction="maximize", load_if_exists=True
        )
        self._id = storage.get_study_id_from_name(name)
        if "sedlab" not in study.user_attrs:
            if study.trials:
                raise SedError(f"the study {name} was not made by sedlab; choose another `--study`")
            study.set_user_attr("sedlab", {"version": VERSION, "key": uuid.uuid4().hex, "definition": definition})
        stored = study.user_attrs["sedlab"]
        if stored["version"] > VERSION:
            raise SedError(f"the study {name} has format version {stored['version']}, which needs a newer sedlab")
        if differences := list_differences(stored["definition"], definition, defaults or {}):
            raise SedError(f"the study {name} cannot resume: {'; '.join(differences)}. Choose another `--study`")
        self.key: str = stored["key"]

    @property
    def rounds(self) -> list[list[dict[str, Any]]]:
        """For each round, each trial's `params` and user attributes."""
        return self.study.user_attrs.get("rounds", [])

    def add_round(self, entries: Sequence[Mapping[str, Any]], space: Distributions) -> None:
        """Add a round, if there are any entries, and create the trials that are missing."""
        if entries:
            self.study.set_user_attr("rounds", [*self.rounds, entries])
        listed = [{**entry, "round": index} for index, members in enumerate(self.rounds) for entry in members]
        for attributes in listed[len(self.study.get_trials(deepcopy=False)) :]:
            params, state = attributes.pop("params"), TrialState.RUNNING
            trial = optuna.create_trial(state=state, params=params, distributions={**space}, user_attrs=attributes)
            self.study.add_trial(trial)

    def reattach_trial(self, number: int) -> Trial:
        """Return a running trial, for reporting to it."""
        return Trial(self.study, self._storage.get_trial_id_from_study_id_trial_number(self._id, number))

    def rank_trials(self) -> list[FrozenTrial]:
        """Return the complete trials, best first. One that a time budget stopped ranks below those with more folds."""
        complete = self.study.get_trials(states=[TrialState.COMPLETE])
        return sorted(complete, key=lambda t: (-len(t.user_attrs["trainings"]), -(t.value or 0), t.number))


@contextmanager
def _connect_storage(url: str) -> Iterator[RDBStorage]:
    with translate_database_errors(url, optuna.exceptions.StorageInternalError):
        create_database_once(url, lambda new: RDBStorage(new).engine)
        with nullcontext() if get_sqlite_path(url) else acquire_database_lock(url, "schema", busy=None):
            try:
                storage = RDBStorage(url, engine_kwargs={"pool_pre_ping": True})
            except RuntimeError:
                raise SedError(
                    f"{redact_credentials(url)}: not a store of this Optuna; it cannot share a database with MLflow"
                ) from None
        yield storage


@contextmanager
def open_storage(url: str, search: str) -> Iterator[RDBStorage]:
    """Lock the search NAME, whose studies are NAME-instant and so on. Raises `SedError` if it is locked already."""
    busy = f"another search is already running the study {search}"
    with _connect_storage(url) as storage, acquire_database_lock(url, f"study {search}", busy=busy):
        yield storage
