"""Helpers that run the product as its users do."""

import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile

PROJECT = Path(__file__).resolve().parents[1]
SEDLAB = [sys.executable, "-m", "sed"]
QUICK = [
    "--recipe",
    "auditory",
    "--epochs",
    4,
    "--lstm-cells",
    32,
    "--mlp-cells",
    32,
    "--batch-size",
    4,
    "--learning-rate",
    0.01,
    "--device",
    "cpu",
]


def run(*command, cwd=None, ok=True, stdin=None, env=None):
    """Run a command, and assert that it succeeds if `ok` and fails otherwise."""
    result = subprocess.run(
        [str(part) for part in command], cwd=cwd, input=stdin, env=env, capture_output=True, timeout=400
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert (result.returncode == 0) == ok, result.stdout + result.stderr
    return result


def sedlab(*arguments, **options):
    """Run the `sedlab` command like `run`, and assert that it prints no traceback."""
    result = run(*SEDLAB, *arguments, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def create_environment(directory, *install_arguments):
    """Create a virtual environment, install packages into it with uv or else pip, and return its interpreter."""
    python, uv = directory / "bin/python", shutil.which("uv")
    run(sys.executable, "-m", "venv", "--without-pip", directory)
    installer = (
        [uv, "pip", "install", "--python", python]
        if uv
        else [sys.executable, "-m", "pip", "--python", python, "install"]
    )
    run(*installer, *install_arguments)
    return python


def open_client(directory):
    from sed.tracking.store import create_client

    return create_client(f"sqlite:///{directory}/mlflow.db", create=False)


def list_runs(directory):
    store = open_client(directory)
    return store.search_runs([experiment.experiment_id for experiment in store.search_experiments()])


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def run_server(*command, cwd, health="ping", env=None):
    """Run an MLflow server command on a free loopback port, and yield its URL."""
    port = find_free_port()
    log, url = Path(cwd, "server.log"), f"http://127.0.0.1:{port}"
    with log.open("w") as file:
        process = psutil.Popen([*map(str, command), "--port", str(port)], cwd=cwd, env=env, stdout=file, stderr=file)

    def is_healthy():
        assert process.poll() is None, log.read_text()
        with suppress(OSError):
            return urllib.request.urlopen(f"{url}/{health}", timeout=5).status == 200

    try:
        wait_until(is_healthy, 300)
        yield url
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                member.kill()
        process.wait()


def read_bank_clip(data, label, index=0):
    names = [name for name in (data / "bank" / "fold1.flist").read_text().split() if name.startswith(f"{label}/")]
    return soundfile.read(data / "bank" / names[index], dtype="float32")[0]


def build_recording(data, labels, seconds=4):
    """Return one clip of each label, four seconds apart, over a faint noise floor."""
    parts = [read_bank_clip(data, label)[: 16000 * seconds - 8000] for label in labels]
    audio = np.concatenate(
        [np.pad(0.4 * part / np.abs(part).max(), (8000, 16000 * seconds - 8000 - len(part))) for part in parts]
    )
    return audio + 3e-4 * np.random.default_rng(0).standard_normal(len(audio), np.float32)


def encode_audio(path, samples, rate, codec, options=None):
    """Write mono or stereo through FFmpeg, as phones and editors do."""
    import av

    samples = np.ascontiguousarray(samples.reshape(len(samples), -1).T, np.float32)
    layout = "mono" if len(samples) == 1 else "stereo"
    with av.open(str(path), "w", options=options or {}) as container:
        track = container.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*track.encode(frame), *track.encode(None)])


def compute_event_overlap(events, others, seconds):
    """Return the intersection over union of two event lists, on a 10 ms grid per class."""
    grid, labels = np.arange(0, seconds, 0.01), {event.label for event in (*events, *others)}

    def rasterize(event_list):
        return np.array(
            [[any(e.label == c and e.onset <= t < e.offset for e in event_list) for t in grid] for c in sorted(labels)]
        )

    first, second = rasterize(events), rasterize(others)
    return (first & second).sum() / (first | second).sum()


def synthesize_tone():
    """Return one second of a deterministic 16 kHz signal that needs no random generator."""
    times = np.arange(16000) / 16000
    return (
        np.sin(2 * np.pi * 500 * times + 40 * np.sin(9 * times)) * (1 + np.sin(30 * times))
        + np.arange(16000) ** 2 % 1009 / 1e4
    )


def load_detection_dataset(root):
    from sed.datasets.loading import load_dataset

    return load_dataset(Path(root), task="detection")


def write_onnx_encoder(path, input_length=0):
    """Write an encoder of 64 log band energies every 20 ms, for inputs of any length or of `input_length` samples."""
    import torch

    from sed.export.graphs import trace_graph

    class BandEnergies(torch.nn.Module):
        def forward(self, waveform):
            phases = torch.outer(torch.linspace(0.02, 3.1, 64), torch.arange(128.0))
            kernels = torch.cat([phases.cos(), phases.sin()])[:, None] * torch.from_numpy(np.hanning(128)).float()
            power = torch.nn.functional.conv1d(waveform[:, None], kernels, stride=64).square()
            power = torch.nn.functional.avg_pool1d(power[:, :64] + power[:, 64:], 5)
            return ((power + 1e-3).log().transpose(1, 2),)

    axes = {} if input_length else {"waveform": ["batch", "samples"], "embeddings": ["batch", "frames"]}
    model = trace_graph(BandEnergies(), {"waveform": torch.zeros(1, input_length or 16000)}, ["embeddings"], axes)
    Path(path).write_bytes(model.SerializeToString())
    return Path(path)
