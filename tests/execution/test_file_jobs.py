"""`detect --scheduler` on a loopback Dask cluster."""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from services import dask_cluster
from support import run

from sed.api.detecting import detect
from sed.execution.file_jobs import connect_to_scheduler, map_file_jobs

FILE_COUNT = 60  # more than are submitted ahead


class ObservedStream(io.StringIO):
    """Calls `action` once the table has been flushed for `recording_count` recordings."""

    def __init__(self, recording_count, action):
        super().__init__()
        self.remaining_count, self.action = recording_count, action

    def flush(self):
        self.remaining_count -= 1
        if self.remaining_count == 0:
            self.action()


def interrupt_run():
    raise KeyboardInterrupt


def test_local_jobs_keep_their_order():
    with map_file_jobs(str, range(50), workers=3) as results:
        assert list(results) == [str(number) for number in range(50)]


def test_detect_imports_no_training_or_cluster_library():
    code = "import sys, sed.api.detecting; print(*{'distributed', 'torch', 'mlflow', 'sqlalchemy'} & set(sys.modules))"
    assert not run(sys.executable, "-c", code).stdout.strip()


@pytest.mark.slow
def test_resumed_run_with_a_killed_worker_gives_the_local_result(street, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for index in range(FILE_COUNT):
        soundfile.write(f"in/{index:02}.wav", np.roll(street, 3000 * index)[:16000], 16000)
    Path("in/00-empty.wav").touch()

    def read_outputs():
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    options = {"scores": "out/scores", "clips": "out/clips"}
    expected = detect("in", output=(table := io.StringIO()), **options)
    expected_outputs = read_outputs()
    assert len(expected.errors) == 1 and len(expected_outputs) > FILE_COUNT
    shutil.rmtree("out")
    with dask_cluster(tmp_path) as (address, workers), connect_to_scheduler(address) as client:
        client.wait_for_workers(2)
        with pytest.raises(KeyboardInterrupt):
            detect("in", output=ObservedStream(5, interrupt_run), scheduler=address, **options)
        stream = ObservedStream(15, workers[0].kill)
        assert detect("in", output=stream, scheduler=address, **options) == expected
        assert workers[0].wait() != 0
    assert stream.getvalue() == table.getvalue() and read_outputs() == expected_outputs
    assert f"Resuming an earlier run, which finished 5 of {FILE_COUNT + 1} files" in capsys.readouterr().err
