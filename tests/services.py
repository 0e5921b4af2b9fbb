"""PostgreSQL and Dask, started on loopback for one test."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
import pytest
from support import find_free_port

PASSWORD = "s3cret-word"


@contextmanager
def postgres(*databases):
    """Yield the URL of each database."""
    if not (programs := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")])[0]:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("PostgreSQL is not installed")
    user, port = "postgres" if os.geteuid() == 0 else None, find_free_port()  # it refuses to run as root
    with TemporaryDirectory() as directory:

        def run_program(program, *arguments):
            command = [Path(programs[-1]).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(directory, user)
        Path(directory, "password").write_text(PASSWORD)
        run_program("initdb", "--username", "team", "--pwfile", "password", "--auth", "scram-sha-256", "--no-sync")
        run_program("pg_ctl", "start", "--log", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory} -F")
        try:
            url = f"postgresql://team:{PASSWORD}@127.0.0.1:{port}"
            with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
                for name in databases:
                    connection.execute(f"create database {name}")
            yield [f"{url.replace(':', '+psycopg:', 1)}/{name}" for name in databases]
        finally:
            run_program("pg_ctl", "stop", "--mode", "immediate")


@contextmanager
def dask_cluster(root):
    """Yield the scheduler's address and two workers, each with a separate working directory and cache."""
    address = f"tcp://127.0.0.1:{(port := find_free_port())}"
    with ExitStack() as stack:

        def start_process(name, *arguments):
            (directory := root / name).mkdir()
            env = os.environ | {"SEDLAB_CACHE": str(directory / "cache")}
            command = [
                "dask",
                *arguments,
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            log = stack.enter_context((directory / "log").open("w"))
            process = stack.enter_context(subprocess.Popen(command, cwd=directory, env=env, stdout=log, stderr=log))
            stack.callback(process.kill)
            return process

        start_process("scheduler", "scheduler", "--port", str(port))
        yield address, [start_process(f"worker{n}", "worker", address, "--nthreads", "1", "--no-nanny") for n in (0, 1)]
