import base64
import json
import re
import shutil
import zipfile

import h5py
import numpy as np
import pytest
import requests
import soundfile
import soxr
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, signal
from support import list_runs, open_client, run_server, sedlab

import sed
from sed.datasets.loading import load_dataset
from sed.datasets.manifest import Split
from sed.datasets.synthetic import write_synthetic_dataset
from sed.features.clip_store import ClipFeatureStore
from sed.inference.classifier import Classifier
from sed.inference.members import split_segments
from sed.inference.model_file import read_model
from sed.synthesis.hrirs import load_hrirs
from sed.tasks.classification.data import prepare_clip_store
from sed.tasks.classification.fusion import FoldScores, fit_weights
from sed.tasks.folds import assemble_model, train_to_completion
from sed.training.recipes import load_recipe
from sed.training.results import TrainingSpec, TrainingState, create_final_state
from sed.training.settings import get_epoch_limit

SMALL = {
    "gmm": {"components": 4},
    "ivector": {"components": 8},
    "dnn": {"width": 32, "layers": 2, "epochs": 4, "batch_size": 32},
    "gru": {"width": 24, "epochs": 4, "batch_size": 8, "learning_rate": 0.01},
    "cnn": {"width": 8, "epochs": 8, "batch_size": 8, "segment": 0.6, "learning_rate": 0.01},
    "resnet": {"width": 8, "layers": 2, "epochs": 8, "batch_size": 16, "segment": 1, "learning_rate": 0.01},
}
CLASSES = ("bell", "motor", "rattle", "siren")


@pytest.fixture(scope="module")
def clips(bank, tmp_path_factory):
    """Class directories of clips that differ in length."""
    root = tmp_path_factory.mktemp("clips")
    for label in CLASSES:
        shutil.copytree(bank / label, root / label)
    return root


def cross_validate(data, name, **settings):
    path, _, recipe = prepare_clip_store(data, load_recipe(name, SMALL[name] | settings), ())
    spec = TrainingSpec(recipe, path, "classifier")
    return spec, [train_to_completion(spec, TrainingState(fold, get_epoch_limit(recipe))) for fold in recipe.folds]


def build_model(spec, results):
    final = train_to_completion(spec, create_final_state(results)) if spec.recipe.refit else results[0]
    return assemble_model(spec, results, final)


@pytest.fixture(scope="module")
def models(clips, tmp_path_factory):
    """A directory with a model of each recipe, which is its first fold's."""
    directory = tmp_path_factory.mktemp("classifiers")
    torch.set_num_threads(1)
    for name in SMALL:
        build_model(*cross_validate(clips, name, folds="1,2", refit=False)).save(directory / f"{name}.sed")
    return directory


def test_mfcc_against_a_plain_reference():
    samples = np.random.default_rng(0).standard_normal(8000) * np.linspace(0, 1, 8000) ** 4
    spectra = signal.ShortTimeFFT(signal.get_window("hann", 320), 160, 16000).spectrogram(samples, p0=0, p1=51)
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 42)
    edges, bins = [200 * m / 3 if m < 15 else 1000 * 6.4 ** ((m - 15) / 27) for m in mels], np.arange(161) * 50
    corners = zip(edges, edges[1:], edges[2:], strict=False)
    filters = [
        np.maximum(0, np.minimum((bins - a) / (b - a), (c - bins) / (c - b))) * 2 / (c - a) for a, b, c in corners
    ]
    decibels = 10 * np.log10(np.array(filters) @ spectra).T
    values = fft.dct(np.maximum(decibels, decibels.max() - 80), norm="ortho")[:, 1:24]
    deltas = [signal.savgol_filter(values[:, :size], 9, order, order, axis=0) for order, size in ((1, 18), (2, 20))]
    np.testing.assert_allclose(sed.features.extract(samples, 16000, "mfcc"), np.hstack([values, *deltas]), atol=2e-3)


@given(st.integers(1, 400), st.integers(1, 120))
def test_segments_cover_a_clip_and_a_short_clip_is_one_segment(count, length):
    parts = split_segments(np.arange(count), length)
    assert set(np.concatenate(parts)) == set(range(count))
    assert (len(parts) == 1) == (count <= 1.5 * length)
    assert {len(part) for part in parts} == {max(count, length) if len(parts) == 1 else length}


@pytest.mark.parametrize("name", SMALL)
def test_each_recipe_learns_and_its_file_reproduces_the_fold_scores(clips, models, name):
    classifier, dataset = sed.load(models / f"{name}.sed"), load_dataset(clips, task="classification")
    held_out = [clip for clip, role in zip(dataset.recordings, dataset.splits[1], strict=True) if role == Split.TEST]
    with zipfile.ZipFile(models / f"{name}.sed") as archive:
        assert archive.namelist() == ["model.json", "validation.safetensors", "member0.safetensors"]
    scores = read_model(models / f"{name}.sed").validation["1/held"][0]
    assert [classifier.classify(clip.path).label for clip in held_out] == [
        CLASSES[index] for index in scores.argmax(axis=1)
    ]
    assert classifier.info.provenance["val_accuracy"] > 0.7


@pytest.mark.parametrize("name", ["gmm", "resnet"])
def test_level_padding_offset_channels_and_length_change_little(clips, models, name):
    classifier, (samples, rate) = sed.load(models / f"{name}.sed"), soundfile.read(clips / "siren/siren-01.wav")
    reference = classifier.classify(samples, rate)
    forms = [samples / 30, np.pad(samples, 20_000) + 0.1, np.stack([samples, -samples, 0 * samples], axis=1)]
    for form in forms:
        assert classifier.classify(form, rate).probabilities == pytest.approx(reference.probabilities, abs=0.1)
    assert classifier.classify(np.tile(samples, 40), rate).label == reference.label == "siren"
    assert classifier.classify(soxr.resample(samples, rate, 44100), 44100).label == "siren"
    assert sum(classifier.classify(samples[rate // 2 :][:50], rate).probabilities.values()) == pytest.approx(1)
    with pytest.raises(sed.SedError, match="is silent"):
        classifier.classify(np.zeros(rate), rate)


def test_opensmile_features_are_shared_and_chosen_on_the_training_clips(clips):
    spec, results = cross_validate(clips, "dnn", features="smile983", folds="1,2", refit=False)
    assert spec.data == prepare_clip_store(clips, load_recipe("dnn", {"features": "smile6k"}), ())[0]
    first, second = (set(result.arrays["member/columns"]) for result in results)
    assert len(first) == len(second) == 983 and first != second
    assert Classifier(build_model(spec, results)).classify(clips / "motor/motor-02.wav").label == "motor"


def test_held_out_labels_change_no_model(clips, tmp_path):
    spec, (result,) = cross_validate(clips, "dnn", folds=1, anneal=False)
    with ClipFeatureStore(spec.data) as data:
        labels = np.where(data.splits[1] == Split.TEST, (data.labels + 1) % 4, data.labels).tolist()
    with h5py.File(shutil.copy(spec.data, tmp_path / "wrong.h5"), "r+") as file:
        file["info"][()] = data.info.replace(labels=labels).model_dump_json()
    other = train_to_completion(
        TrainingSpec(spec.recipe, tmp_path / "wrong.h5", "classifier"), TrainingState(1, spec.recipe.epochs)
    )
    assert other.curve == result.curve and np.array_equal(other.arrays["member/graph"], result.arrays["member/graph"])
    assert other.metrics["val_accuracy"] < 0.3 < result.metrics["val_accuracy"]


def test_fusion_beats_its_members_and_drops_a_misleading_one():
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=1200)
    scores = np.array(
        [
            scale * (rng.standard_normal((1200, 5)) + gain * np.eye(5)[labels])
            for scale, gain in [(1, 1.2), (50, 1.2), (0.1, 1), (1, -1)]
        ]
    )
    fold = FoldScores(scores[:, :400], labels[:400], scores[:, 400:], labels[400:])
    best = np.mean(fold.held.argmax(axis=2) == fold.held_labels, axis=1).max()
    assert fit_weights(fold.inner, fold.inner_labels)[3] == 0
    assert (
        fold.compute_accuracies(vote=False)["val_accuracy"] > fold.compute_accuracies(vote=True)["val_accuracy"] > best
    )
    assert np.array_equal(fold.predict_held_out(vote=False), fold._replace(held_labels=0).predict_held_out(vote=False))


def test_bimfcc_separates_scenes_that_differ_only_in_azimuth(data, tmp_path):
    """TUT's layout and format. The same mixtures sound from the left in one class, and from the right in the other."""
    head, rows = load_hrirs(data / "hrir/KEMAR_HRTFs_lfcorr.sofa", 16000), []
    names = [name for name in (data / "bank/fold1.flist").read_text().split() if name.startswith(("engine", "fire"))]
    sounds, rng = (
        [np.resize(soundfile.read(data / "bank" / name)[0], 48_000) for name in names],
        np.random.default_rng(0),
    )
    (tmp_path / "evaluation_setup").mkdir()
    (tmp_path / "audio").mkdir()
    for number in range(24):
        sources = [
            (sounds[index][rng.integers(32_000) :][:16_000], rng.uniform(40, 110))
            for index in rng.choice(len(sounds), 3)
        ]
        for label, letter, side in (("left", "a", 1), ("right", "b", -1)):
            ears = sum(signal.fftconvolve(x[None] / x.std(), head.get_response(angle)[::side]) for x, angle in sources)
            rows.append((name := f"audio/{letter}{number:03}_0_1.wav", label, number % 4 + 1))
            soundfile.write(
                tmp_path / name, soxr.resample(0.5 * ears.T / abs(ears).max(), 16000, 44100), 44100, "PCM_24"
            )
    (tmp_path / "meta.txt").write_text("".join(f"{name}\t{label}\n" for name, label, _ in rows))
    for fold in range(1, 5):
        for part in ("train", "evaluate"):
            lines = [f"{name}\t{label}\n" for name, label, index in rows if (index == fold) == (part == "evaluate")]
            (tmp_path / f"evaluation_setup/fold{fold}_{part}.txt").write_text("".join(lines))
    mono, both = (build_model(*cross_validate(tmp_path, "gmm", features=name)) for name in ("mfcc", "bimfcc"))
    assert mono.info.provenance["val_accuracy"] == pytest.approx(0.5) and both.info.provenance["val_accuracy"] > 0.95
    assert both.info.members[0].front_end.rate == 44100
    with pytest.raises(sed.SedError, match="needs a left and a right channel"):
        Classifier(both).classify(sounds[0], 16000)


def test_fuse_register_classify_report_and_serve(clips, models):
    members = ",".join(f"{name}.sed" for name in SMALL)
    uri = sedlab("train", clips, "--recipe", "fusion", "--members", members, "--name", "sed", cwd=models).stdout.strip()
    assert uri == "models:/sed-classifier/1"
    shutil.copy(clips / "bell/bell-01.wav", models / "=a.wav")
    (models / "bad.wav").write_text("not audio")
    done = sedlab("classify", "=a.wav", "bad.wav", clips / "siren", cwd=models, ok=False)
    rows = [line.split("\t")[:2] for line in done.stdout.splitlines()]
    assert rows[:2] == [["filename", "label"], ["./=a.wav", "bell"]] and len(rows) == 10 and "bad.wav" in done.stderr
    assert "use `sedlab classify`" in sedlab("detect", "=a.wav", "--model", "gmm.sed", cwd=models, ok=False).stderr

    sedlab("evaluate", clips, "--model", f"{members},{uri}", "--output", "report", cwd=models)
    runs = {run.info.run_name: run.data.metrics for run in list_runs(models)}
    assert runs["evaluate-fusion"]["val_accuracy"] == pytest.approx(runs["train-fusion"]["val_accuracy"])
    page = (models / "report/report.html").read_text()
    assert len(re.findall('<img alt="(?:Confusions|dnn|gru|cnn|resnet)', page)) == 5 and "Features by model" in page

    command = "mlflow", "models", "serve", "-m", "models:/sed-classifier@champion", "--env-manager", "local"
    with run_server(*command, cwd=models) as url:
        audio = [{"audio": base64.b64encode((models / name).read_bytes()).decode()} for name in ("=a.wav", "bad.wav")]
        good, bad = (requests.post(f"{url}/invocations", json={"dataframe_records": r}) for r in (audio[:1], audio))
    (answer,) = good.json()["predictions"]
    assert f"\t{answer['label']}\t{answer['confidence']:.4f}\n" in done.stdout
    assert bad.status_code == 400 and "row 2" in bad.text


def test_search_selects_by_inner_accuracy_and_unseen_clips_are_tested(clips, tmp_path):
    sedlab("search", clips, "--recipe", "gmm", "--trials", 3, "--workers", 1, cwd=tmp_path)
    trials = [run for run in list_runs(tmp_path) if run.data.tags.get("outcome") == "complete"]
    champion = open_client(tmp_path).get_model_version_by_alias("sed-classifier", "champion")
    assert float(champion.tags["inner_accuracy"]) == max(run.data.metrics["inner_accuracy"] for run in trials)
    for metrics in (run.data.metrics for run in trials):
        assert metrics["val_accuracy"] == pytest.approx(
            np.mean([metrics[f"val_accuracy_fold{k}"] for k in range(1, 6)])
        )
    write_synthetic_dataset(tmp_path / "unseen", clips=1, seed=1)
    for label in ("bell", "siren"):
        shutil.copytree(clips / label, tmp_path / "new" / label)
        shutil.copy(tmp_path / "unseen" / label / f"{label}-00.wav", tmp_path / "new" / label / "fresh.wav")
    done = sedlab("evaluate", "new", "--model", "models:/sed-classifier@champion", cwd=tmp_path)
    assert "Left out 16 clips" in done.stderr and "test_accuracy 1.000" in done.stdout
    sedlab("classify", "new/bell/fresh.wav", "--top", 2, "--output", "top.json", cwd=tmp_path)
    first, second = json.loads((tmp_path / "top.json").read_text())
    assert first["label"] == "bell" and first["confidence"] > second["confidence"]
