"""OpenSoundscape's side of benchmarks/race_classifiers.py, for its own environment. It prints one line of JSON.

python classify.py train JOB.json | export JOB.json | predict JOB.json
"""

import json
import sys
import time
from pathlib import Path

import opensoundscape
import pandas as pd
import torch
from opensoundscape.preprocess.preprocessors import TorchSpectrogramPreprocessor

JOB = json.loads(Path(sys.argv[2]).read_text())
SETTINGS, DIRECTORY = JOB["settings"], Path(sys.argv[2]).parent
torch.set_num_threads(JOB["threads"])


def table(role: str) -> pd.DataFrame:
    """With times in the index, so that no file is opened only for its length."""
    labels = pd.get_dummies(pd.Categorical(list(JOB[role].values()), JOB["classes"]))
    names = "file", "start_time", "end_time"
    return labels.set_index(pd.MultiIndex.from_tuples([(path, 0.0, 5.0) for path in JOB[role]], names=names))


def new_model() -> opensoundscape.CNN:
    mel = {"n_mels": SETTINGS["mels"], "spec_nfft": SETTINGS["window"], "spec_hop_length": SETTINGS["hop"]}
    model = opensoundscape.CNN(
        "resnet18",
        JOB["classes"],
        sample_duration=5,
        sample_rate=16000,
        single_target=not SETTINGS["overlay"],
        arch_weights=None,
        device="cpu",
        overlay_samples=table("train") if SETTINGS["overlay"] else None,
        preprocessor_cls=TorchSpectrogramPreprocessor,
        rescale_mean_sd=(-20, 25),
        **mel,
    )
    if SETTINGS["overlay"]:
        model.preprocessor.pipeline["overlay"].set(overlay_prob=SETTINGS["overlay"])
    for action in SETTINGS["without"]:
        model.preprocessor.pipeline[action].bypass = True
    model.network.to(memory_format=torch.channels_last)
    model.verbose, model.compute_per_class_metrics = 0, False
    return model


def labels(model: opensoundscape.CNN, role: str) -> pd.Series:
    scores = model.predict(table(role)[[]], batch_size=32, num_workers=JOB["loaders"], progress_bar=False)
    return scores.idxmax(axis=1).droplevel([1, 2])


def accuracy(model: opensoundscape.CNN, role: str) -> float:
    return float((labels(model, role).to_numpy() == list(JOB[role].values())).mean())


def train() -> dict:
    opensoundscape.set_seed(0)
    model, rows = new_model(), SETTINGS["batch"]
    steps = SETTINGS["epochs"] * len(JOB["train"]) // rows
    model.optimizer_params["kwargs"] = {"lr": SETTINGS["rate"], "weight_decay": 0.05, "fused": True}
    model.lr_scheduler_params["kwargs"] |= {"max_steps": steps, "final_lr_ratio": 0.01}
    model.train(
        table("train"),
        table("inner")[:rows],  # it validates at the first step, whatever the interval
        steps=steps,
        batch_size=rows,
        num_workers=JOB["loaders"],
        save_path=DIRECTORY,
        log_interval=steps,
        validation_interval=steps,
        invalid_samples_log=None,
        progress_bar=False,
        reload_best_at_end=False,
    )
    model.save_weights(DIRECTORY / "weights.pt")  # its `load_model` would download ImageNet's
    return {role: accuracy(model, role) for role in ("inner", "held") if JOB[role]}


def export() -> dict:
    (model := new_model()).load_weights(DIRECTORY / "weights.pt")
    model.save_onnx(DIRECTORY / "last.onnx")
    return {}


def predict() -> dict:
    """Seconds without importing and loading."""
    if JOB["onnx"]:
        model = opensoundscape.ONNXModel(DIRECTORY / "last.onnx")
    else:
        (model := new_model()).load_weights(DIRECTORY / "weights.pt")
        model.network.register_forward_hook(lambda network, inputs, logits: logits.float())  # NumPy has no bfloat16
    started = time.perf_counter()
    with torch.autocast("cpu", enabled=not JOB["onnx"]):
        right = accuracy(model, "held")
    return {"held": right, "inside": time.perf_counter() - started}


if __name__ == "__main__":
    print(json.dumps({"train": train, "export": export, "predict": predict}[sys.argv[1]]()))
