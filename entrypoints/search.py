"""The `search` entry point of the MLflow project."""

from sed.cli.project import run

if __name__ == "__main__":
    run("search")
