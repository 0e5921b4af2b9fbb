"""Recipes on the standard benchmark. Each step uses one core, so two can run side by side; results are kept.

python benchmarks/recipes.py test RECIPE LABELS     train on folds 1-6 and test; `bundled` only tests
python benchmarks/recipes.py baseline LABELS RATE   train the baseline to early stopping
python benchmarks/recipes.py test thesis LABELS     test the baseline's model at the best of those rates
python benchmarks/recipes.py race                   the default recipe's time to the block baseline's validation BAC1
python benchmarks/recipes.py ablation               the default recipe with one thing changed, judged on fold 3
python benchmarks/recipes.py                        print what there is
"""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import robustness
import torch
from common import DATA, OUTPUT, SCENES

from sed.api.loading import fetch_model
from sed.datasets.loading import load_dataset
from sed.datasets.manifest import Dataset
from sed.features import FrontEnd
from sed.features.mixture_store import MixtureFeatureStore
from sed.features.preparation import write_mixture_store
from sed.inference.detector import Detector
from sed.inference.model_file import DetectorModel
from sed.synthesis.settings import SceneSettings
from sed.tasks.detection.data import FeatureSource
from sed.tasks.detection.evaluation import evaluate_detector
from sed.tasks.detection.prediction import compute_bac1
from sed.tasks.folds import assemble_model, train_epoch, train_to_completion
from sed.training.epochs import load_weight_arrays
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec, TrainingState, create_final_state
from sed.training.settings import Recipe

DIRECTORY = OUTPUT / "recipes"
STANDARD = {
    "seconds": 10,
    "cut": True,
    "hours": 5,
    "scenes_per_master": 6,
    "min_hours": 0,
    "test_masters": 1,
    "augment": False,
}
RACER = {"hours": 7, "epochs": 5}
SHORT = {"hours": 10, "epochs": 4}
ABLATIONS = {
    "default": {},
    "Adam for Muon": {"muon": False},
    "no convolutions": {"conv_channels": 0},
    "no augmentation": {"augment": False},
    "no masking": {"masking": 0},
    "averaging for annealing": {"anneal": False, "average": 0.5},
    "fresh scenes for each pass": {"hours": 40, "min_hours": 40, "epochs": 1},
}


def create_recipe(name: str, **changes: object) -> Recipe:
    return load_recipe(name, {**SCENES, "folds": 3, "refit": False, **changes})


def cpu() -> float:
    return sum(os.times()[:4])


def save(name: str, result: dict) -> None:
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    (DIRECTORY / f"{name}.json").write_text(json.dumps(result))
    print(name, {key: value for key, value in result.items() if key != "classes"}, flush=True)


def load_saved(name: str) -> dict:
    return json.loads((DIRECTORY / f"{name}.json").read_text())


def create_spec(recipe: Recipe, labels: str) -> TrainingSpec:
    return TrainingSpec(recipe, create_source(BANK, recipe).get_cached_store("train"), labels)


def train_fold3(task: TrainingSpec) -> TrainingState:
    result = train_to_completion(task, TrainingState(3, task.recipe.epochs))
    print(task.labels, *result.curve, sep="\n", flush=True)
    return result


def create_source(dataset: Dataset, recipe) -> FeatureSource:
    return FeatureSource(dataset, SceneSettings.from_config(recipe), FrontEnd(name=recipe.features), {})


def evaluate_model(model: DetectorModel, bank: Dataset) -> dict:
    settings = create_recipe("default", **STANDARD, features=model.info.front_end.name)
    evaluation = evaluate_detector("", model, create_source(bank, settings).get_cached_store("test"))
    classes = dict(
        zip(
            model.info.classes,
            evaluation.rates.compute_accuracy().compute_class_metrics()["bac2"].tolist(),
            strict=True,
        )
    )
    return evaluation.metrics | {"bac2_interval": evaluation.intervals["bac2"], "classes": classes}


def baseline(labels: str, rate: str) -> None:
    result = train_fold3(task := create_spec(create_recipe("thesis", **STANDARD, learning_rate=rate), labels))
    assemble_model(task, [result], result).save(DIRECTORY / f"baseline-{labels}-{rate}.sed")
    save(f"baseline-{labels}-{rate}", {"val_bac1": result.score, "best_epoch": result.best_epoch})


def select_best_baseline(labels: str) -> str:
    return max(
        (path.stem for path in DIRECTORY.glob(f"baseline-{labels}-*.json")), key=lambda n: load_saved(n)["val_bac1"]
    )


def train_and_test(name: str, labels: str) -> None:
    if name in ("bundled", "thesis"):
        model = fetch_model(labels if name == "bundled" else DIRECTORY / f"{select_best_baseline(labels)}.sed")
    else:
        task = create_spec(create_recipe(name, refit=True), labels)
        results = [train_fold3(task)]
        model = assemble_model(task, results, train_to_completion(task, create_final_state(results)))
    save(f"test-{name}-{labels}", evaluate_model(model, BANK))


def race() -> None:
    """Both pay for preparing their data, and both are judged on the baseline's validation scenes.

    The baseline's epochs are counted from its own run, and the quicker of two is timed here.
    """
    goal, seconds = load_saved(select_best_baseline("block")), {}
    with TemporaryDirectory() as directory:
        for name, recipe in {
            "thesis": create_recipe("thesis", **STANDARD),
            "default": create_recipe("default", **RACER),
        }.items():
            started, task = cpu(), TrainingSpec(recipe, Path(directory, f"{name}.h5"), "block")
            write_mixture_store(task.data, [create_source(BANK, recipe).plan_split("train")], {})
            if name == "thesis":
                seconds[name], first = cpu() - started, train_epoch(task, TrainingState(3, recipe.epochs))
                epoch = min(first.seconds, train_epoch(task, first).seconds - first.seconds)
                seconds[name] += goal["best_epoch"] * epoch
            else:
                result, seconds[name] = train_fold3(task), cpu() - started
    network = recipe.network_config.build(FrontEnd(name=recipe.features).size, len(BANK.classes))
    load_weight_arrays(network, result.get_arrays("weights"))
    with MixtureFeatureStore(create_spec(create_recipe("default", **STANDARD), "block").data, "train") as data:
        scores = {
            "thesis": goal["val_bac1"],
            "default": compute_bac1(network, data, data.select_instances([3]), "block"),
        }
    save("race", {"val_bac1": scores, "seconds": seconds, "ratio": seconds["thesis"] / seconds["default"]})


def ablation() -> None:
    """On the test scenes, but with the clips of fold 3; and on those clips in the forms of robustness.py."""
    bank = replace(
        BANK, recordings=[item for item in BANK.recordings if item.fold == 3], train_folds=[], test_folds=[3]
    )
    for name, changes in ABLATIONS.items():
        if not (DIRECTORY / f"ablation-{name}.json").exists():
            task = create_spec(create_recipe("default", **SHORT | changes), "block")
            model = assemble_model(task, [result := train_fold3(task)], result)
            forms = robustness.measure(Detector(model), [3])
            right, wrong, _ = np.mean(list(forms.values()), axis=0).tolist()
            save(
                f"ablation-{name}",
                {"bac2": evaluate_model(model, bank)["bac2"], "right": right, "wrong": wrong, "forms": forms},
            )


def tables() -> None:
    tests = {path.stem.removeprefix("test-"): load_saved(path.stem) for path in sorted(DIRECTORY.glob("test-*.json"))}
    print("| |", " | ".join(tests), "|")
    for label in BANK.classes:
        print(f"| {label} |", " | ".join(f"{test['classes'][label]:.3f}" for test in tests.values()), "|")
    for key in ("bac2", "bac1", "segment_f1", "event_f1", "psds1", "psds2", "false_alarms_per_hour"):
        print(f"| {key} |", " | ".join(f"{test[key]:.3f}" for test in tests.values()), "|")
    for path in [*DIRECTORY.glob("race.json"), *sorted(DIRECTORY.glob("ablation-*.json"))]:
        print(path.stem, load_saved(path.stem))


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    BANK = load_dataset(DATA / "bank", task="detection")
    match sys.argv[1:]:
        case ["race"]:
            race()
        case ["ablation"]:
            ablation()
        case ["baseline", labels, rate]:
            baseline(labels, rate)
        case ["test", name, labels]:
            train_and_test(name, labels)
        case _:
            tables()
