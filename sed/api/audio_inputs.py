"""Expanding the AUDIO arguments of a command to files."""

import glob
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from sed.archive.clips import is_exported_clip
from sed.audio.discovery import find_files, is_hidden_file
from sed.errors import SedError
from sed.progress import log_message

PathArgument = str | os.PathLike[str]
STDIN = "-"


class ErrorLog:
    """The errors of single files, which do not stop a command. Each is also printed on stderr."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, error: SedError) -> None:
        log_message(f"error: {error}")
        self.messages.append(str(error))


class AudioInputs:
    """The files that paths, directories, wildcard patterns and `-` for stdin stand for.

    Args:
        skip_clips: Whether to omit the clips that `detect --clips` wrote into a directory of recordings.

    Attributes:
        names: The file names, without duplicates.
        is_collection: Whether there are several files, or an argument that may stand for several.

    Raises:
        SedError: If there is no file at all. A directory without audio is added to `errors`.
    """

    def __init__(
        self, audio: PathArgument | Sequence[PathArgument], errors: ErrorLog, *, skip_clips: bool = False
    ) -> None:
        arguments = [os.fspath(path) for path in ([audio] if isinstance(audio, str | os.PathLike) else audio)]
        names = []
        for name in (match for argument in arguments for match in _expand_wildcards(argument)):
            if not Path(name).is_dir():
                names.append(name)
            elif paths := find_files(Path(name)):
                recordings = [path for path in paths if not (skip_clips and is_exported_clip(path))]
                names += map(str, recordings or paths)
            else:
                errors.add(SedError(f"{name}: found no audio files"))
        self.names = list(dict.fromkeys(names))
        if not self.names:
            raise SedError("there are no audio files to read")
        self.is_collection = len(self.names) > 1 or self.names[0] not in arguments

    def read_sources(self) -> list[Path | bytes]:
        """Return the path of each file, or its bytes if it is on stdin."""
        return [sys.stdin.buffer.read() if name == STDIN else Path(name) for name in self.names]

    def check_not_input(self, output: Path) -> None:
        """Raise `SedError` if `output` is one of the input files."""
        if output.exists() and any(Path(name).exists() and output.samefile(name) for name in self.names):
            raise SedError(f"{output}: would overwrite an input file; choose another path")


def normalize_path(path: PathArgument) -> Path:
    """Return the absolute path without `..` components. Symbolic links are not followed."""
    return Path(os.path.normpath(Path(path).absolute()))


def get_relative_paths[K](paths: Mapping[K, PathArgument]) -> dict[K, Path]:
    """Return each path relative to the deepest directory that contains them all."""
    absolute_paths = {key: normalize_path(path) for key, path in paths.items()}
    root = os.path.commonpath([path.parent for path in absolute_paths.values()])
    return {key: path.relative_to(root) for key, path in absolute_paths.items()}


def _expand_wildcards(argument: str) -> list[str]:
    """Expand `*` and `?`, which Windows shells pass on. Brackets are literal, and so is an existing path."""
    if os.path.lexists(argument):
        return [argument]
    matches = glob.glob(argument.replace("[", "[[]"), recursive=True)  # noqa: PTH207  (the pattern may be absolute)
    return sorted(match for match in matches if not is_hidden_file(Path(match).name)) or [argument]
