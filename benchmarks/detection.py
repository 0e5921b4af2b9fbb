"""The speed of `detect`, of the network, of a live stream and of the server. Linux and macOS."""

import base64
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import requests
import soundfile
import soxr
import torch
from common import DATA, ENVIRONMENT, PROJECT, load_bank_clips, print_title, time_fastest
from plain_features import plain_features

import sed
from sed.api.loading import fetch_model
from sed.inference.runtime import OnnxNetwork
from sed.networks.weights import load_pretrained_weights
from sed.synthesis.clips import read_clip_audio
from sed.training.recipes import load_recipe

sys.path.append(str(PROJECT / "tests"))
from support import run_server

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_METER = (
    "import resource, subprocess, sys, time; started = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
    "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def time_command(*command: object, repeats: int = 1) -> tuple[float, float]:
    """Seconds and peak megabytes of the quickest run."""
    runs = (
        subprocess.check_output([sys.executable, "-c", _METER, *map(str, command)], env=ENVIRONMENT)
        for _ in range(repeats)
    )
    seconds, peak = min(tuple(map(float, output.split())) for output in runs)
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def time_files(directory: Path, sound: np.ndarray) -> None:
    """`sound` is ten minutes of 44.1 kHz stereo."""
    for name, count in (("1h.wav", 6), ("10h.rf64", 60)):
        with soundfile.SoundFile(directory / name, "w", 44100, 2) as file:
            for _ in range(count):
                file.write(sound)
    os.sync()
    excerpt = soxr.resample(sound[: 44100 * 30].astype(np.float32), 44100, 16000)
    plain = 30 / time_fastest(lambda: plain_features(excerpt), 2)
    short, torch_import = (
        time_command("sedlab", "detect", directory / "10s.wav", repeats=5),
        time_command("python", "-c", "import torch", repeats=5),
    )
    print(f"10 s file: {short[0]:.2f} s, {short[1]:.0f} MB; `import torch`: {torch_import[0]:.2f} s")
    time_command(
        sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", directory / "fresh", PROJECT
    )
    first = time_command("env", f"PYTHONPATH={directory / 'fresh'}", "sedlab", "detect", directory / "10s.wav")
    print(f"  the first run after installing sedlab: {first[0]:.2f} s")
    for name, hours in (("1h.wav", 1), ("10h.rf64", 10)):
        seconds, peak = time_command("sedlab", "detect", directory / name, repeats=3 // hours or 1)
        speed = 3600 * hours / seconds
        print(f"{hours} h: {seconds:.1f} s, {peak:.0f} MB, {speed:.0f}x real time, {speed / plain:.0f}x SciPy's")
        (directory / name).unlink()
    (directory / "many").mkdir()
    for number, path in enumerate(sorted((DATA / "esc50").rglob("*.ogg"))[:1000]):
        shutil.copy(path, directory / "many" / f"{number}.ogg")
    print(f"1,000 Ogg files of 5 s: {time_command('sedlab', 'detect', directory / 'many')[0]:.1f} s")


def time_network() -> None:
    model, features = fetch_model("instant"), np.random.default_rng(0).normal(-6, 2, (40_000, 64)).astype(np.float32)
    graph, eager = (
        OnnxNetwork(model.graph),
        load_recipe("default", start=model.info).network_config.build(64, len(model.info.classes)).eval(),
    )
    load_pretrained_weights(eager, model.info.classes, model.weights, model.info.classes)

    def run_onnx(chunks: list[np.ndarray]) -> None:
        state = graph.create_state()
        for chunk in chunks:
            graph.run(chunk, state)

    @torch.inference_mode()
    def run_torch(chunks: list[np.ndarray]) -> None:
        state = eager.create_state(1)
        for chunk in chunks:
            logits, state = eager(torch.from_numpy(chunk)[None], state)
            logits.sigmoid().numpy()

    for title, chunks in (("40 ms", np.split(features[:4000], 1000)), ("4 s", np.split(features, 100))):
        a, b = (time_fastest(lambda run=run, chunks=chunks: run(chunks)) / len(chunks) for run in (run_onnx, run_torch))
        print(f"Network on chunks of {title}, one core: {1e6 * a:.0f} us, {b / a:.1f}x eager PyTorch")


def measure_latency(clips: list) -> None:
    """From a clip's first labelled onset to the report of its class, at 48 kHz in chunks of 10 ms."""
    detector, delays, pushes = sed.load("instant"), [], []
    for clip in clips:
        audio, stream = soxr.resample(np.pad(read_clip_audio(clip), 16000), 16000, 48000), detector.stream(48000)
        audio += np.random.default_rng(0).normal(0, audio.std() / 100, len(audio))
        for start in range(0, len(audio), 480):
            started = time.perf_counter()
            stream.push(audio[start : start + 480])
            pushes.append(time.perf_counter() - started)
            if any(onset.label == clip.label for onset in stream.onsets):
                delays.append(stream.seconds + pushes[-1] - 1 - clip.events[0].onset)
                break
    (median, worst), (usual, slowest) = np.percentile(delays, [50, 99]), np.percentile(pushes, [50, 99]) * 1000
    print(f"Sound to reported onset, in {len(delays)} of {len(clips)} clips: median {median:.2f} s, 99% {worst:.2f} s")
    print(f"One push of 10 ms: median {usual:.2f} ms, 99% {slowest:.2f} ms")


def time_serving(directory: Path) -> None:
    paths = [directory / "10s.wav", *sorted((directory / "many").iterdir())[:7]]
    printed = json.loads(subprocess.check_output(["sedlab", "detect", *paths, "--format", "json"], env=ENVIRONMENT))
    time_command("sedlab", "export", "instant", "--format", "mlflow", "--output", directory / "model")

    def run_client(number: int) -> list[tuple[float, bool]]:
        body = json.dumps({"dataframe_records": [{"audio": base64.b64encode(paths[number].read_bytes()).decode()}]})
        results, end = [], time.perf_counter() + 60
        while (started := time.perf_counter()) < end:
            response = requests.post(f"{url}/invocations", body, headers={"Content-Type": "application/json"})
            equal = response.ok and response.json()["predictions"][0]["events"] == printed[number]["events"]
            results.append((time.perf_counter() - started, equal))
        return results

    command = "mlflow", "models", "serve", "-m", "model", "--env-manager", "local"
    with run_server(*command, cwd=directory, env=ENVIRONMENT) as url, ThreadPoolExecutor(8) as pool:
        seconds, equal = np.concatenate(list(pool.map(run_client, range(8)))).T
    median, worst = np.percentile(seconds, [50, 99]) * 1000
    print(f"Server, 8 clients for 60 s: {len(equal)} answers, {np.sum(equal == 0)} errors or unlike the command's")
    print(f"  median {median:.0f} ms, 99% {worst:.0f} ms")


if __name__ == "__main__":
    print_title("Detection speed")
    torch.set_num_threads(1)
    clips = [clip for clip in load_bank_clips() if clip.fold > 6]
    mono = soxr.resample(
        np.resize(np.concatenate([read_clip_audio(clip) for clip in clips]), 16000 * 600), 16000, 44100
    )
    sound = (np.stack([mono, np.roll(mono, 20)], axis=1) * 15000).astype(np.int16)
    time_network()
    measure_latency([clip for clip in clips if clip.events])
    with TemporaryDirectory() as directory:
        soundfile.write(Path(directory, "10s.wav"), sound[:441_000], 44100)
        time_files(Path(directory), sound)
        time_serving(Path(directory))
