import math
import os
import sys
import time
from functools import partial

import psutil
import pytest
from support import run, wait_until

from sed import parallel
from sed.parallel import get_cpu_count, map_in_workers, open_process_pool, prefetch_items, read_cpu_quota

V1_PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/pod/job", {"pod/cpu.max": "200000 100000\n", "pod/job/cpu.max": "max 100000\n"}, 2),
        ("3:cpu,cpuacct:/docker/id", {"cpu/cpu.cfs_quota_us": "50000\n", **V1_PERIOD}, 0.5),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", **V1_PERIOD}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_cpu_quota_limits_the_cpu_count(tmp_path, monkeypatch, membership, files, expected):
    contents = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_cpu_quota(tmp_path) == expected
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(parallel, "read_cpu_quota", partial(read_cpu_quota, tmp_path))
    assert get_cpu_count() == math.ceil(min(64, expected))


@pytest.mark.parametrize("min_items_per_process", [0, 300], ids=["processes", "threads"])
def test_map_in_workers_keeps_the_order(min_items_per_process):
    options = {"workers": 2, "min_items_per_process": min_items_per_process, "chunk_size": 3}
    with map_in_workers(partial(pow, 2), range(50), **options) as results:
        assert list(results) == [2**exponent for exponent in range(50)]


def test_prefetching_keeps_the_order():
    assert list(prefetch_items(iter(range(30)), after=2)) == list(range(30))


@pytest.mark.timeout(60)
@pytest.mark.parametrize(("function", "argument"), [(bytes, 50_000_000), (time.sleep, 600)], ids=["sending", "running"])
def test_exception_terminates_busy_workers(function, argument):
    with pytest.raises(KeyError), open_process_pool(2) as pool:
        process_id = pool.submit(os.getpid).result()
        for _ in range(8):
            pool.submit(function, argument)
        time.sleep(0.2)
        raise KeyError
    assert not psutil.pid_exists(process_id)


def test_idle_worker_exits_when_its_parent_dies():
    script = """
import os
from sed.parallel import open_process_pool
with open_process_pool(1) as pool:
    print(pool.submit(os.getpid).result(), flush=True)
    os._exit(0)
"""
    process_id = int(run(sys.executable, "-c", script).stdout)  # the output ends when the worker closes it
    assert wait_until(lambda: not psutil.pid_exists(process_id) or psutil.Process(process_id).status() == "zombie")
