"""The output paths of `detect`."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TextIO

from sed.annotations.writers import COMBINED_RAVEN_WRITER, WRITERS, OutputFormat
from sed.annotations.writing import FileEvents, open_utf8
from sed.api.audio_inputs import STDIN, AudioInputs, ErrorLog, PathArgument, get_relative_paths
from sed.api.batch import DetectionJob
from sed.archive.clips import ClipDestination
from sed.errors import SedError
from sed.files import check_writable, remove_partial_files
from sed.outputs import OutputKind, check_output, write_output

_FORMATS_BY_SUFFIX: dict[str, OutputFormat] = {".csv": "csv", ".json": "json"}
_MAX_CLIP_MARGIN = 3600


class Destinations:
    """Resolves and checks every output path before any audio is read. The arguments are those of `detect`.

    Attributes:
        jobs: The recordings to analyze. One whose output in a directory is protected is added to `errors` instead.
        table_location: The file or directory of the event tables, or None if there is none.
    """

    def __init__(
        self,
        inputs: AudioInputs,
        errors: ErrorLog,
        *,
        output: PathArgument | TextIO | None,
        output_format: OutputFormat | None,
        scores: PathArgument | None,
        plot: PathArgument | None,
        clips: PathArgument | None,
        clip_margin: float,
        channel: int | None,
        clock_time: bool,
        overwrite: bool,
    ) -> None:
        self._inputs, self._errors, self._overwrite = inputs, errors, overwrite
        self._stream: TextIO | None = None
        self._table_path: Path | None = None
        self._table_paths: dict[str, Path] = {}
        self.table_location: Path | None = None
        self._select_table_paths(output, output_format)
        if clock_time and not self._writer.has_header:
            raise SedError("audacity files have no column for `--clock-time`; choose another `--format`")
        self._write = partial(self._writer.write, has_times=True) if clock_time else self._writer.write
        if not 0 <= clip_margin <= _MAX_CLIP_MARGIN:
            raise SedError(f"the clip margin must be from 0 to {_MAX_CLIP_MARGIN} seconds, not {clip_margin}")
        if clips is not None:
            _check_directory(Path(clips))
        score_paths = self._select_paths(scores, OutputKind.SCORES, (".tsv", ".csv", ".npz"), ".scores.tsv")
        plot_paths = self._select_paths(plot, OutputKind.PLOT, (".png", ".svg", ".pdf"), ".png")
        all_paths = [self._table_path, *self._table_paths.values(), *score_paths.values(), *plot_paths.values()]
        absolute_paths = [path.absolute() for path in all_paths if path]
        if len(set(absolute_paths)) < len(absolute_paths):
            raise SedError("two outputs have the same path")
        paths_by_kind = {
            OutputKind.EVENT_TABLE: self._table_paths,
            OutputKind.SCORES: score_paths,
            OutputKind.PLOT: plot_paths,
        }
        self.jobs = []
        for name, source in zip(inputs.names, inputs.read_sources(), strict=True):
            try:
                for kind, paths in paths_by_kind.items():
                    if name in paths:
                        self._check_output(paths[name], kind)
            except SedError as error:
                errors.add(error)
            else:
                clip_destination = None
                if clips is not None:
                    clip_destination = ClipDestination(Path(clips), self._relative_paths[name], clip_margin, channel)
                job = DetectionJob(name, source, score_paths.get(name), plot_paths.get(name), clip_destination)
                self.jobs.append(job)

    def write_tables(self, recordings: Iterable[FileEvents]) -> None:
        """Consume `recordings` and write their events."""
        recordings = iter(recordings)
        if self._stream:
            self._write(self._stream, recordings)
        elif self._table_path:
            remove_partial_files(self._table_path)
            if first := next(recordings, None):  # if every file fails, an existing table is kept
                self._write_table(self._table_path, chain([first], recordings))
        for recording in recordings:
            try:
                if path := self._table_paths.get(recording.filename):
                    self._write_table(path, [recording])
            except SedError as error:
                self._errors.add(error)

    def _write_table(self, path: Path, recordings: Iterable[FileEvents]) -> None:
        options = {"overwrite": self._overwrite, "protect_empty": not self._writer.has_header}
        with write_output(path, OutputKind.EVENT_TABLE, **options) as temporary_path, open_utf8(temporary_path) as file:
            self._write(file, recordings)

    def _check_output(self, path: Path, kind: OutputKind) -> None:
        protect_empty = kind == OutputKind.EVENT_TABLE and not self._writer.has_header
        check_output(path, kind, overwrite=self._overwrite, protect_empty=protect_empty)

    def _select_table_paths(self, output: PathArgument | TextIO | None, output_format: OutputFormat | None) -> None:
        path = None
        if isinstance(output, str | os.PathLike):
            path = os.fspath(output)
        else:
            self._stream = output
        output_format = output_format or _FORMATS_BY_SUFFIX.get(Path(path or "").suffix.lower(), "tsv")
        if output_format not in WRITERS:
            raise SedError(f"the format must be one of {', '.join(WRITERS)}, not {output_format!r}")
        self._writer = WRITERS[output_format]
        # A name without a suffix is a directory, with one table per recording.
        if output_format == "raven" and self._inputs.is_collection and (path is None or _is_table_file(path)):
            self._writer = COMBINED_RAVEN_WRITER
        self.table_location = None if path is None else Path(path)
        if path is None:
            if self._stream and len(self._inputs.names) > 1 and not self._writer.has_filenames:
                raise SedError(f"{output_format} files hold one recording each; give a directory with `--output`")
        elif _is_directory(path) or (self._inputs.is_collection and not self._writer.has_filenames):
            self._table_paths = self._mirror_inputs(Path(path), self._writer.suffix)
        else:
            self._table_path = Path(path)
            self._inputs.check_not_input(self._table_path)
            self._check_output(self._table_path, OutputKind.EVENT_TABLE)

    def _select_paths(
        self, target: PathArgument | None, kind: OutputKind, file_suffixes: Sequence[str], default_suffix: str
    ) -> dict[str, Path]:
        """Return each recording's path: `target` if it has one of `file_suffixes`, or a file in that directory."""
        if target is None:
            return {}
        path = Path(target)
        if path.suffix.lower() not in file_suffixes or _is_directory(os.fspath(target)):
            return self._mirror_inputs(path, default_suffix)
        if len(self._inputs.names) > 1:
            raise SedError(f"{path}: one file cannot hold several recordings; name a directory")
        self._check_output(path, kind)
        return {self._inputs.names[0]: path}

    def _mirror_inputs(self, directory: Path, suffix: str) -> dict[str, Path]:
        """Reproduce the inputs' directory tree, so that equal file names in two directories do not collide."""
        _check_directory(directory)
        return {name: directory / f"{path}{suffix}" for name, path in self._relative_paths.items()}

    @cached_property
    def _relative_paths(self) -> dict[str, Path]:
        return get_relative_paths({name: "stdin" if name == STDIN else name for name in self._inputs.names})


def _check_directory(directory: Path) -> None:
    if directory.is_file():
        raise SedError(f"{directory}: is a file, but this output needs a directory; choose another path")
    check_writable(directory / "any.tsv")


def _is_directory(path: str) -> bool:
    return path.endswith(("/", os.sep)) or Path(path).is_dir()


def _is_table_file(path: str) -> bool:
    return not _is_directory(path) and (Path(path).suffix.lower() in (".txt", ".tsv") or Path(path).exists())
