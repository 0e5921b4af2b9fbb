"""Mixing scenes beside scaper: the same clips, at the same times and SNRs. scaper gives mono, and sedlab two ears.

scaper needs SoX's library (Debian's libsox-dev) and an environment of its own:

python -m venv scaper && scaper/bin/pip install scaper 'numpy<2' 'pandas<3'
python benchmarks/race_scenes.py scaper/bin/python
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile
from common import DATA, PROJECT, SCENES, print_title, time_fastest, time_program
from threadpoolctl import threadpool_limits

from sed.synthesis import clips
from sed.synthesis.mixtures import MixtureSpec
from sed.synthesis.rendering import render_mixture
from sed.tasks.detection.data import open_feature_source
from sed.training.recipes import load_detector_recipe

RATE = 16_000
SETTINGS = {"hrir": SCENES["hrir"], "scenes": SCENES["scenes"], "hours": 5, "min_hours": 0, "augment": False}
PEER = ["env", "OPENBLAS_NUM_THREADS=1", Path(sys.argv[1]).absolute(), PROJECT / "benchmarks" / "peers" / "mix.py"]


def convert_to_wav(bank: Path) -> None:
    """scaper reads a file anew for each event, so it is quickest on WAV at the scenes' rate."""
    for source in (DATA / "bank").rglob("*.*"):
        target = bank / str(source.relative_to(DATA / "bank")).replace(".ogg", ".wav")
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".ogg":
            soundfile.write(target, *soundfile.read(source))
        else:
            target.write_text(source.read_text().replace(".ogg", ".wav"))


def describe_events(instance: MixtureSpec) -> list[dict]:
    """Without the ends of clips under 0.1 s, whose loudness scaper cannot always measure."""
    return [
        {
            "label": placement.clip.audio_path.parent.name,
            "source_file": str(placement.clip.audio_path),
            "source_time": (start - placement.start) / RATE,
            "event_time": start / RATE,
            "event_duration": (end - start) / RATE,
            "snr": -snr,
        }
        for source, snr in zip(instance.sources, instance.scene.snrs, strict=True)
        for placement in source
        if (end := min(placement.end, instance.sample_count)) - (start := max(0, placement.start)) > RATE / 10
    ]


def time_rendering(directory: Path, *command: object) -> float:
    (output := directory / "scenes").mkdir()
    seconds = time_program(directory, *command, output).seconds
    shutil.rmtree(output)
    return seconds


def race(directory: Path) -> None:
    convert_to_wav(directory / "bank")
    plan, _ = open_feature_source(directory / "bank", load_detector_recipe("default", SETTINGS)).plan_split("train")
    scenes, job = [*map(describe_events, plan.mixtures)], directory / "job.json"
    job.write_text(json.dumps({"bank": str(directory / "bank"), "seconds": 10, "scenes": scenes}))
    print(f"{len(scenes)} scenes of 10 s, with {sum(map(len, scenes)) / len(scenes):.1f} clips in each", flush=True)

    def mix() -> None:
        clips._decode_clip.cache_clear()
        for instance in plan.mixtures:
            render_mixture(instance, plan.hrirs)
            instance.get_events()

    with threadpool_limits(1):
        sedlab_result = time_fastest(mix, 1)
    peer_result = float(time_program(directory, *PEER, job).output)
    print(
        f"In memory, on one core: {sedlab_result:.1f} s against {peer_result:.1f} s, "
        f"{peer_result / sedlab_result:.1f}x",
        flush=True,
    )
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
    sedlab_result = time_rendering(directory, "sedlab", "render", "bank", *options, "--count", 0, "--output")
    peer_result = time_rendering(directory, *PEER, job)
    print(
        f"Whole programs, to files, on every core: {sedlab_result:.1f} s against {peer_result:.1f} s, "
        f"{peer_result / sedlab_result:.1f}x"
    )


if __name__ == "__main__":
    print_title("Mixing, against scaper")
    with TemporaryDirectory() as temporary:
        race(Path(temporary))
