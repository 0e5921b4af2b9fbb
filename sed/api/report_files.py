"""Saving a report: among its run's artifacts, and at the path that the user names."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from sed.errors import redact_credentials
from sed.outputs import OutputKind, check_output, write_output

if TYPE_CHECKING:
    from sed.tracking.runs import Run

_PAGE = "report.html"
_KINDS = {".html": OutputKind.REPORT, ".png": OutputKind.PLOT, ".csv": OutputKind.TABLE}


@dataclass(frozen=True)
class ReportDestination:
    """`output` is a .html file for the page alone, a directory for all files, or None for only the artifacts."""

    output: Path | None
    overwrite: bool = False

    def __post_init__(self) -> None:
        """Raise `SedError` before any computation if the page cannot be written."""
        if page := self._get_page_path():
            check_output(page, OutputKind.REPORT, overwrite=self.overwrite)

    def _get_page_path(self) -> Path | None:
        return self.output / _PAGE if self.output and self.output.suffix.lower() != ".html" else self.output

    def save_report(self, run: Run, write_files: Callable[[Path], None]) -> str:
        """Log the files that `write_files` puts in a directory, and copy them. Returns the page's location."""
        with TemporaryDirectory() as name:
            write_files(directory := Path(name))
            run.log_directory(directory)
            if not (page := self._get_page_path()):
                return redact_credentials(f"{run.info.artifact_uri}/{_PAGE}")
            targets = {directory / _PAGE: page}
            if page != self.output:
                targets = {source: page.with_name(source.name) for source in directory.iterdir()}
            for source, target in targets.items():
                check_output(target, _KINDS[source.suffix], overwrite=self.overwrite)
            for source, target in targets.items():
                with write_output(target, _KINDS[source.suffix], overwrite=self.overwrite) as temporary_path:
                    shutil.copyfile(source, temporary_path)
        return str(page)
