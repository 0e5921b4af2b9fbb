"""Real model servers on loopback."""

import base64
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
import soundfile
import soxr
from support import PROJECT, create_environment, run, run_server, sedlab

import sed
from sed.annotations.writing import serialize_event
from sed.api.exporting import export_model

pytestmark = pytest.mark.slow


def encode_base64(data):
    return base64.b64encode(data).decode()


def encode_audio(samples, rate=16000, file_format="WAV"):
    soundfile.write(file := io.BytesIO(), samples, rate, format=file_format)
    return file.getvalue()


def post_request(url, *rows, **params):
    return requests.post(f"{url}/invocations", json={"dataframe_records": rows, "params": params}, timeout=60)


def predict(url, *rows, **params):
    response = post_request(url, *rows, **params)
    assert response.status_code == 200, response.text
    return response.json()["predictions"]


def assert_same_events(records, events):
    assert records and records == [pytest.approx(serialize_event(event), abs=2e-4) for event in events]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """The bundled model, exported and served from a new environment that has only the model's requirements."""
    directory = tmp_path_factory.mktemp("served")
    sedlab("export", "instant", "--format", "mlflow", "--output", "exported", cwd=directory)
    (directory / "exported").rename(directory / "moved")
    python = create_environment(directory / "env", "-r", directory / "moved/requirements.txt")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["PATH"] = f"{python.parent}{os.pathsep}{os.defpath}"
    for absent in ("torch", "sed"):
        assert "No module" in run(python, "-c", f"import {absent}", cwd=directory, env=env, ok=False).stderr
    with run_server(
        python.with_name("mlflow"), "models", "serve", "-m", "moved", "--env-manager", "local", cwd=directory, env=env
    ) as url:
        yield url


def test_champion_is_served_from_another_directory(trained, bank, tmp_path):
    env, clip = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{trained}/mlflow.db"}, bank / "siren/siren-07.wav"
    with run_server(
        "mlflow", "models", "serve", "-m", "models:/own-block@champion", "--env-manager", "local", cwd=tmp_path, env=env
    ) as url:
        (result,) = predict(url, {"audio": encode_base64(clip.read_bytes())})
        assert_same_events(result["events"], sed.load(trained / "own.sed").detect(clip))
        assert result["model_version"] == "models:/own-block/1"
    assert not [path for path in trained.rglob("*") if path.suffix in (".pkl", ".pickle", ".pt")]


def test_several_files_and_thresholds(url, detector, street):
    files = [encode_audio(street), encode_audio(street[64000:], file_format="FLAC")]
    for result, file in zip(predict(url, *({"audio": encode_base64(file)} for file in files)), files, strict=True):
        assert_same_events(result["events"], detector.detect(file))
    (result,) = predict(url, {"audio": encode_base64(files[0])}, threshold=1, thresholds="dog=0.6", min_gap=2.0)
    assert {event["label"] for event in result["events"]} == {"dog"}


@pytest.mark.parametrize("form", ["inputs", "instances", "dataframe_split"])
def test_other_request_formats(url, detector, street, form):
    audio = encode_base64(encode_audio(street))
    body = {
        "inputs": {"audio": [audio]},
        "instances": [audio],
        "dataframe_split": {"columns": ["audio"], "data": [[audio]]},
    }[form]
    response = requests.post(f"{url}/invocations", json={form: body}, timeout=60)
    assert_same_events(response.json()["predictions"][0]["events"], detector.detect(encode_audio(street)))


def test_concurrent_clients_stream_with_state_tokens(url, detector, street):
    def stream_audio(rate):
        audio, state, events, onsets = (
            (soxr.resample(street, 16000, rate)[:, None] * [30000, 9000]).astype("<i2"),
            "",
            [],
            [],
        )
        for index, chunk in enumerate(np.array_split(audio, 23), 1):
            (result,) = predict(
                url, {"pcm": encode_base64(chunk.tobytes()), "state": state}, rate=rate, channels=2, end=index == 23
            )
            state, events, onsets = result["state"], events + result["events"], onsets + result["onsets"]
        assert_same_events(sorted(events, key=lambda event: event["onset"]), detector.detect(audio, rate))
        return len(onsets) == len(events)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(stream_audio, [8000, 16000, 44100, 48000]))


def test_bad_requests_get_status_400_with_the_cause(url, street):
    good = {"audio": encode_base64(encode_audio(street))}
    cases = [
        ([good, {"audio": encode_base64(b"\0no audio here")}], {}, "row 2: cannot be decoded"),
        ([{"audio": encode_base64(encode_audio(street)[:9000])}], {}, "truncated"),
        (
            [{"audio": encode_base64(encode_audio(np.zeros(4000 * 3601, "i2"), 4000, "FLAC"))}],
            {},
            "the limit is one hour",
        ),
        ([{"pcm": "AAAA"}], {"rate": 16000}, "not whole 16-bit samples"),
        ([{"pcm": ""}], {}, "needs the parameter `rate`"),
        ([{"pcm": "", "state": "AAAA"}], {"rate": 16000}, "the state is damaged"),
        ([{"state": ""}], {}, "give either"),
        ([good], {"thresholds": "cat=0.5"}, "no class 'cat'"),
        ([good], {"treshold": 0.5}, "unknown parameter 'treshold'"),
        ([{"wav": "AAAA"}], {}, "unknown column 'wav'"),
        ([{"pcm": "", "stat": "AAAA"}], {"rate": 16000}, "unknown column 'stat'"),
    ]
    for rows, params, cause in cases:
        response = post_request(url, *rows, **params)
        assert response.status_code == 400 and cause in response.json()["message"]
    assert predict(url, good | {"filename": "a.wav"})[0]["events"]


def test_classifier_rejects_parameters(tmp_path, street):
    export_model(PROJECT / "tests/fixtures/1/gmm.sed", tmp_path / "model", format="mlflow")
    with run_server("mlflow", "models", "serve", "-m", "model", "--env-manager", "local", cwd=tmp_path) as url:
        row = {"audio": encode_base64(encode_audio(street))}
        assert "unknown parameter 'top'" in post_request(url, row, top=3).json()["message"]
        assert predict(url, row)[0]["label"]
