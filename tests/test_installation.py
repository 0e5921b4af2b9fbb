"""Installing from a wheel, from a git URL, and for inference only."""

import os
import shutil
import subprocess
import tomllib

import numpy as np
import pytest
import soundfile
from support import PROJECT, create_environment, run

ISOLATED_ENV = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def test_python_version_is_the_same_everywhere():
    version = (PROJECT / ".python-version").read_text().strip()
    assert tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["requires-python"] == f">={version}"
    assert f"- python={version}\n" in (PROJECT / "conda.yaml").read_text()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository with the files that an installation needs, as they are in the working tree."""
    directory = tmp_path_factory.mktemp("repository")
    for name in ("sed", "registry"):
        shutil.copytree(PROJECT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "constraints.txt", "Makefile", "README.md", "LICENSE", ".python-version"):
        shutil.copy(PROJECT / name, directory)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--message", "Add the package"]):
        run("git", *arguments, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def inference_environment(repository):
    run("make", "setup-inference", cwd=repository, env=ISOLATED_ENV)
    return repository / ".venv"


@pytest.fixture
def run_installed(inference_environment, street, tmp_path):
    soundfile.write(tmp_path / "a.wav", street, 16000)
    return lambda program, *arguments, **options: run(
        inference_environment / "bin" / program, *arguments, cwd=tmp_path, env=ISOLATED_ENV, **options
    )


@pytest.mark.slow
def test_inference_installation_runs_models_in_under_250_mb(inference_environment, run_installed, street):
    assert "maleSpeech" in run_installed("sedlab", "detect", "a.wav").stdout
    run_installed("sedlab", "detect", "a.wav", "--output", "events.tsv", "--scores", "scores.npz")
    samples = np.int16(street * 32767).tobytes()
    assert "maleSpeech" in run_installed("sedlab", "stream", "--rate", 16000, "--channels", 1, stdin=samples).stdout
    assert "maleSpeech" in run_installed("python", "-c", "import sed; print(sed.load('block').detect('a.wav'))").stdout
    for name in ("gmm.sed", "resnet.sed"):
        model = PROJECT / "tests/fixtures/1" / name
        assert "\na.wav\t" in run_installed("sedlab", "classify", "a.wav", "--model", model).stdout
    assert "classify" in run_installed("sedlab", "--help").stdout
    files = [path for path in inference_environment.rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < 250e6


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train .", "search .", "demo", "promote x", "detect a.wav --plot a.png"])
def test_inference_installation_explains_unavailable_commands(run_installed, command):
    (message,) = run_installed("sedlab", *command.split(), ok=False).stderr.splitlines()
    assert message.startswith("error: this command needs the package") and "make setup" in message


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_has_all_data_files(repository, tmp_path, source):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        builder = create_environment(tmp_path / "builder", "hatchling")
        run(builder, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=repository)
        (requirement,) = tmp_path.glob("*.whl")
    python = create_environment(tmp_path / "environment", "--no-deps", requirement)
    (package,) = python.parents[1].glob("lib/*/site-packages/sed")
    tracked = subprocess.check_output(["git", "ls-files", "sed", "registry"], cwd=repository, text=True).splitlines()
    assert "registry/instant.sed" in tracked and python.with_name("sedlab").exists()
    assert [name for name in tracked if not (package / name.removeprefix("sed/")).exists()] == []
