"""scaper's side of benchmarks/race_scenes.py, for its own environment. It prints the seconds that mixing took.

python mix.py JOB.json [DIRECTORY]     in memory on one core, or to files on every core
"""

import json
import multiprocessing
import sys
import time
import warnings
from pathlib import Path

import scaper

JOB = json.loads(Path(sys.argv[1]).read_text())
MIXER = scaper.Scaper(JOB["seconds"], JOB["bank"], JOB["bank"], random_state=0)
MIXER.sr, MIXER.ref_db, MIXER.fade_in_len, MIXER.fade_out_len = 16000, -30, 0, 0
warnings.simplefilter("ignore")


def mix(number: int) -> None:
    """With nothing that it can do without: no background, fades, pitch shift, stretch, reverberation or JAMS file."""
    MIXER.reset_fg_event_spec()
    for event in JOB["scenes"][number]:
        MIXER.add_event(
            **{name: ("const", value) for name, value in event.items()}, pitch_shift=None, time_stretch=None
        )
    files = (
        {"audio_path": f"{sys.argv[2]}/{number}.wav", "txt_path": f"{sys.argv[2]}/{number}.txt"} if sys.argv[2:] else {}
    )
    audio, *_ = MIXER.generate(fix_clipping=True, disable_instantiation_warnings=True, **files)
    assert len(audio) == JOB["seconds"] * 16000


if __name__ == "__main__":
    started, numbers = time.perf_counter(), range(len(JOB["scenes"]))
    if sys.argv[2:]:
        with multiprocessing.Pool() as pool:
            pool.map(mix, numbers, chunksize=10)
    else:
        list(map(mix, numbers))
    print(time.perf_counter() - started)
