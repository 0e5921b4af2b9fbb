"""`detect`, `classify` and `export`: inputs, outputs and overwrite protection."""

import csv
import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
from support import PROJECT, SEDLAB, sedlab, wait_until

import sed
from sed.api.classifying import classify
from sed.api.detecting import detect
from sed.api.exporting import export_model

NAMES = ["one/a.wav", "two/a.wav", "two/Café [1] b.WAV", "two/deep/c.flac"]
CLASSIFIER = PROJECT / "tests/fixtures/1/gmm.sed"


@pytest.fixture
def directory(street, tmp_path, monkeypatch):
    """The working directory, with the recordings NAMES below `in`."""
    for shift, name in enumerate(NAMES):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / "in" / name, np.roll(street, 8000 * shift), 16000)
    (tmp_path / "in/two/._a.wav").write_bytes(b"\0\5\x16\7")
    (tmp_path / "in/notes.txt").write_text("no audio")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def parse_table(text, delimiter="\t"):
    return list(csv.DictReader(io.StringIO(text), delimiter=delimiter))


def test_bad_files_are_named_and_good_files_are_written(detector, directory):
    Path("in/empty.wav").touch()
    Path("in/corrupt.mp3").write_bytes(bytes(range(200)) * 50)
    Path("in/cut.wav").write_bytes(Path("in/one/a.wav").read_bytes()[:50_000])
    result = sedlab("detect", "in", "missing.wav", ok=False)
    causes = [
        "in/corrupt.mp3: cannot be decoded",
        "in/cut.wav: truncated",
        "in/empty.wav: the file is empty",
        "missing.wav: No such",
    ]
    assert all(cause in line for cause, line in zip(causes, result.stderr.splitlines(), strict=True))
    assert result.stdout.startswith("filename\tonset\toffset\tevent_label\tconfidence\n")
    rows = [
        (r["filename"], float(r["onset"]), float(r["offset"]), r["event_label"]) for r in parse_table(result.stdout)
    ]
    expected = [(f"in/{name}", e.onset, e.offset, e.label) for name in NAMES for e in detector.detect(f"in/{name}")]
    assert sorted(rows) == sorted(expected)


def test_function_returns_events_and_errors_without_printing(detector, directory, capsys):
    result = detect([Path("in/one"), "missing.wav"])
    (recording,) = result.recordings
    assert (recording.filename, recording.events) == ("in/one/a.wav", detector.detect("in/one/a.wav"))
    assert result.errors == ["missing.wav: No such file or directory"] and not capsys.readouterr().out


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("in/*/a.wav", NAMES[:2]), ("in/two/*[1]*", NAMES[2:3]), ("in/**/?.flac", NAMES[3:]), ("in/*.ogg", [])],
)
def test_wildcards_are_expanded_without_a_shell(directory, pattern, expected):
    result = detect(pattern)
    assert [recording.filename for recording in result.recordings] == [f"in/{name}" for name in expected]
    assert len(result.errors) == (not expected)


def test_every_format_holds_the_same_events(detector, directory):
    expected = [(event.onset, event.offset, event.label) for event in detector.detect("in/one/a.wav")]
    for output, output_format in [("out.csv", None), ("out.json", None), ("labels", "audacity"), ("raven", "raven")]:
        detect("in", output=output, format=output_format)
    csv_rows = [row for row in parse_table(Path("out.csv").read_text(), ",") if "one/" in row["filename"]]
    raven_rows = parse_table(Path("raven/one/a.wav.selections.txt").read_text())
    for rows in [
        [(row["onset"], row["offset"], row["event_label"]) for row in csv_rows],
        [(row["onset"], row["offset"], row["label"]) for row in json.loads(Path("out.json").read_text())[0]["events"]],
        [line.split("\t") for line in Path("labels/one/a.wav.labels.txt").read_text().splitlines()],
        [(row["Begin Time (s)"], row["End Time (s)"], row["Annotation"]) for row in raven_rows],
    ]:
        assert [(float(onset), float(offset), label) for onset, offset, label in rows] == expected
    assert len(list(Path("labels").rglob("*.txt"))) == len(NAMES)


def test_scores_and_plots(detector, directory):
    detect("in", scores="scores", plot="plots", workers=2)
    sedlab("detect", "-", "--scores", "one.npz", "--plot", "one.png", stdin=Path("in/one/a.wav").read_bytes())
    expected = detector.scores("in/one/a.wav")
    np.testing.assert_allclose(np.load("one.npz")["values"], expected.values, atol=1e-5)
    written = np.loadtxt("scores/one/a.wav.scores.tsv", skiprows=1)
    np.testing.assert_allclose(written, np.column_stack([expected.times, expected.values]), atol=2e-5)
    assert [path.read_bytes()[:4] for path in directory.rglob("*.png")] == [b"\x89PNG"] * (len(NAMES) + 1)
    assert not detect("in/two/a.wav", scores="one.npz", plot="one.png").errors


def test_options_override_rules(directory):
    result = sedlab("detect", "in/one", "--threshold", "1", "--threshold", "dog=0.9", "--min-gap", "5")
    assert [row["event_label"] for row in parse_table(result.stdout)] == ["dog"]
    with pytest.raises(sed.SedError, match="no class 'cat'"):
        detect("in", threshold={"cat": 0.5})


def test_failed_run_keeps_the_existing_table(directory):
    shutil.copy("in/one/a.wav", "=a.wav")
    detect("=a.wav", output="out.tsv")
    assert detect("missing.wav", output="out.tsv").errors
    assert {row["filename"] for row in parse_table(Path("out.tsv").read_text())} == {"./=a.wav"}


@pytest.mark.parametrize(
    ("output_format", "suffix", "edit"),
    [
        ("raven", ".selections.txt", lambda text: text.replace("dog", "fox")),
        ("audacity", ".labels.txt", lambda text: text.replace("dog", "fox")),
        ("audacity", ".labels.txt", lambda text: ""),
    ],
)
def test_corrected_table_survives_and_unchanged_tables_are_replaced(directory, output_format, suffix, edit):
    detect("in", output="out/", format=output_format)
    corrected_path, unchanged_path = Path(f"out/one/a.wav{suffix}"), Path(f"out/two/a.wav{suffix}")
    corrected_path.write_text(correction := edit(corrected_path.read_text()))
    (error,) = detect("in", output="out/", format=output_format, threshold={"dog": 1}).errors
    assert error.startswith(f"{corrected_path}: not replaced") and corrected_path.read_text() == correction
    assert "dog" not in unchanged_path.read_text()
    sedlab("detect", "in", "--output", "out/", "--format", output_format, "--overwrite")
    assert "dog" in corrected_path.read_text()


COMMANDS = {
    "detect": lambda path, **options: detect("in/one", output=path, **options),
    "scores": lambda path, **options: detect("in/one", scores=path, **options),
    "plot": lambda path, **options: detect("in/one", plot=path, **options),
    "classify": lambda path, **options: classify("in/one", model=CLASSIFIER, output=path, **options),
    "export": lambda path, **options: export_model("instant", path, **options),
    "export onnx": lambda path, **options: export_model("instant", path, format="onnx", **options),
    "export mlflow": lambda path, **options: export_model("instant", path, format="mlflow", **options),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_audio_and_labels_are_never_replaced(directory, command):
    Path("truth.tsv").write_text("filename\tonset\toffset\tevent_label\n")
    cases = [(shutil.copy("in/two/a.wav", name), True) for name in ("b.ogg", "audio", "audio.tsv", "audio.png")]
    for name, overwrite in [("in/one/a.wav", True), ("truth.tsv", False), *cases]:
        content = Path(name).read_bytes()
        with pytest.raises(sed.SedError, match=name):
            COMMANDS[command](name, overwrite=overwrite)
        assert Path(name).read_bytes() == content


def test_classify_returns_the_labels_that_it_writes(directory):
    for _ in range(2):
        result = classify(["in", "missing.wav"], model=CLASSIFIER, output="out.csv", top=2)
    rows = parse_table(Path("out.csv").read_text(), ",")
    assert [(row["filename"], row["label"]) for row in rows] == [label[:2] for label in result.labels]
    assert len(rows) == 2 * len(NAMES) and len(result.errors) == 1
    assert result.labels[0].label == sed.load(CLASSIFIER).classify("in/one/a.wav").label


@pytest.mark.slow
def test_killed_batch_resumes_and_rewrites_deleted_scores(directory):
    for index in range(120):
        shutil.copy(f"in/{NAMES[index % 3]}", f"in/{index:03}.wav")
    cache, arguments = Path(os.environ["SEDLAB_CACHE"]), ["detect", "in", "--output", "out.tsv", "--scores", "scores"]
    with subprocess.Popen([*SEDLAB, *arguments]) as process:
        wait_until(lambda: any(path.read_text().count("in/") > 5 for path in cache.glob("detect-*")))
        process.kill()
    assert not Path("out.tsv").exists()
    soundfile.write("in/000.wav", np.zeros(16000), 16000)  # finished, but changed since
    Path("scores/001.wav.scores.tsv").unlink()
    assert "Resuming an earlier run" in sedlab(*arguments).stderr
    assert Path("scores/001.wav.scores.tsv").exists()
    assert Path("out.tsv").read_text() == sedlab("detect", "in").stdout
    assert sorted(path.name for path in directory.iterdir()) == ["in", "out.tsv", "scores"]
    assert not list(cache.glob("detect-*"))


def test_exported_model_needs_no_store(trained, bank, tmp_path):
    uri, clip = "models:/own-block@champion", bank / "siren/siren-07.wav"
    sedlab("export", uri, "--output", tmp_path / "moved", cwd=trained)
    expected = detect(clip, model=uri, tracking_uri=f"sqlite:///{trained}/mlflow.db")
    assert detect(clip, model=tmp_path / "moved") == expected
    # The graph's interface, as docs/formats.md specifies it.
    session = onnxruntime.InferenceSession(export_model(tmp_path / "moved", tmp_path / "network.onnx"))
    features = sed.features.extract(*soundfile.read(clip))
    state = {value.name: np.zeros(value.shape, np.float32) for value in session.get_inputs()[1:]}
    scores, *_ = session.run(["scores", *(f"next_{name}" for name in state)], {"features": features[:80], **state})
    np.testing.assert_allclose(scores, sed.load(tmp_path / "moved").scores(clip).values[:20], atol=1e-5)


@pytest.mark.slow
def test_event_in_the_last_second_of_a_long_mp3_is_found(street, tmp_path):
    """The file has no length header, and its first frame has a higher bit rate than the rest."""

    def encode_frames(samples):
        soundfile.write(file := io.BytesIO(), samples, 16000, format="MP3", bitrate_mode="VARIABLE")
        data = file.getvalue()
        return data[data.index(data[:2], 100) :]

    speech, minute = encode_frames(street[16000 * 4 : 16000 * 6]), encode_frames(np.zeros(16000 * 60))
    (tmp_path / "long.mp3").write_bytes(speech + minute * 60 + speech)
    (recording,) = detect(tmp_path / "long.mp3").recordings
    assert recording.seconds == pytest.approx(3604, rel=0.005) and recording.events[-1].offset > recording.seconds - 1
