"""The standard benchmark: a search through `mlflow run`, then one test of both champions.

python benchmarks/standard.py [default|auditory]
"""

import subprocess
import sys
import time
from pathlib import Path

from common import DATA, ENVIRONMENT, OUTPUT, PROJECT, SCENES, print_title

BUDGET = {"trials": 12, "hours": 5, "seconds": 10}
RECIPES = {"default": {}, "auditory": {"epochs": 12, "patience": 3, "bfloat16": False}}


def mlflow_run(directory: Path, entry: str, parameters: dict[str, object]) -> None:
    command = ["mlflow", "run", str(PROJECT), "-e", entry, "--env-manager", "local", "--experiment-name", "standard"]
    for name, value in {"data": DATA / "bank", **parameters}.items():
        command += ["-P", f"{name}={value}"]
    started = time.perf_counter()
    # A cache of its own, so that the time includes preparing the scenes.
    subprocess.run(command, cwd=directory, env=ENVIRONMENT | {"SEDLAB_CACHE": str(directory / "cache")}, check=True)
    print(f"{entry} took {(time.perf_counter() - started) / 60:.1f} minutes", flush=True)


if __name__ == "__main__":
    recipe = sys.argv[1] if sys.argv[1:] else "default"
    budget = {"recipe": recipe, **BUDGET, **RECIPES[recipe]}
    print_title(f"Standard benchmark with {budget}")
    directory = OUTPUT / time.strftime(f"standard-{recipe}-%Y%m%d-%H%M%S")
    directory.mkdir(parents=True)
    mlflow_run(directory, "search", {**SCENES, **budget, "study": "standard"})
    mlflow_run(directory, "evaluate", {**SCENES, "output": "report"})
