"""The `sedlab` command. Each subcommand imports its implementation when it runs, so that `detect` starts quickly."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Literal, NoReturn

from sed.errors import SedError
from sed.progress import log_message

_COMMANDS_BY_MODULE = {
    "inference": ("detect", "stream", "classify"),
    "archive": ("embed", "find", "review"),
    "checking": ("check",),
    "data": ("render", "prepare"),
    "training": ("demo", "train", "search", "evaluate"),
    "calibrating": ("calibrate",),
    "scoring": ("score",),
    "summarizing": ("summarize",),
    "registry": ("promote", "export"),
}


def _exit_on_signal(signal_number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + signal_number)


def _exit_with_error(message: str) -> NoReturn:
    log_message(f"error: {message}")
    sys.exit(1)


def _get_missing_dependency(error: ModuleNotFoundError) -> str | None:
    """Return the top-level name of the missing module, or None if it is one of sedlab's, which is a bug."""
    package = (error.name or "sed").partition(".")[0]
    return None if package == "sed" else package


def _run_command(arguments: list[str]) -> None:
    import typer

    from sed import __version__

    # Help has panels; errors stay plain lines.
    markup: Literal["markdown"] | None = "markdown" if "--help" in arguments or not arguments else None
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=markup
    )

    def show_version(is_requested: bool) -> None:
        if is_requested:
            print(f"sedlab {__version__}")
            raise typer.Exit

    @app.callback()
    def sedlab(
        version: bool = typer.Option(False, "--version", callback=show_version, help="Show the version."),
    ) -> None:
        """Detect sound events, classify clips, and train and register models."""

    selected = [name for name, commands in _COMMANDS_BY_MODULE.items() if arguments and arguments[0] in commands]
    for name in selected or _COMMANDS_BY_MODULE:
        try:
            module = import_module(f"sed.cli.{name}")
        except ModuleNotFoundError as error:
            if selected or not _get_missing_dependency(error):
                raise
            continue  # the help of an inference-only installation omits these commands
        for command in _COMMANDS_BY_MODULE[name]:
            function = getattr(module, command)
            if command in arguments:
                app.command()(function)
            else:  # it is only listed, and inspecting its options may import every network
                app.command(command, help=function.__doc__)(lambda: None)
    app(arguments, prog_name="sedlab")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in `arguments`, or in `sys.argv`, and exit with its status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # matrices are small; parallelism is over files and trainings
    signal.signal(signal.SIGTERM, _exit_on_signal)
    for output in (sys.stdout, sys.stderr):
        output.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    try:
        _run_command(list(sys.argv[1:] if arguments is None else arguments))
    except SedError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        if not (package := _get_missing_dependency(error)):
            raise
        _exit_with_error(
            f"this command needs the package `{package}`, which is not installed. In an inference-only installation, "
            "run `make setup`, or install sedlab with its dependencies"
        )
    except SystemExit as exit_request:
        if exit_request.code in (128 + signal.SIGINT, 128 + signal.SIGTERM):
            log_message("Stopped.")
            os._exit(exit_request.code)  # do not wait for threads that are decoding a long file
        raise
