"""Matching the file names in a table with recordings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from sed.audio.discovery import AUDIO_SUFFIXES
from sed.errors import SedError, format_name_list

_TABLE_SUFFIX = re.compile(
    r"(\.birdnet\.(selection\.table|results(\.r|\.kaleidoscope)?)|(\.table\.\d+)?([._ -](selections|labels))?)"
    r"\.(tsv|csv|txt|ann|textgrid|svl)$",
    re.IGNORECASE,
)


def get_recording_name(table_name: str) -> str:
    """Return the name of the recording that a sidecar table describes: `a` for `a.Table.1.selections.txt`."""
    return _TABLE_SUFFIX.sub("", table_name)


def has_audio_suffix(text: str) -> bool:
    """Return whether `text` ends in the suffix of an audio file, in any letter case."""
    return text[text.rfind(".") :].lower() in AUDIO_SUFFIXES


def split_file_name(name: str) -> tuple[str, ...]:
    """Return the case-folded path components of `name`, without an audio suffix."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).casefold().replace("\\", "/"))
    return *path.parent.parts, path.stem if path.suffix in AUDIO_SUFFIXES else path.name


class FileNameIndex:
    """Resolves a name that may have more or fewer directories than the indexed one, or another audio suffix or none.

    Args:
        names: The POSIX paths of the recordings.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._by_components = defaultdict[tuple[str, ...], list[str]](list)
        self._by_trailing_components = defaultdict[tuple[str, ...], list[str]](list)
        for name in dict.fromkeys(names):
            components = split_file_name(name)
            self._by_components[components].append(name)
            for start in range(1, len(components)):
                self._by_trailing_components[components[start:]].append(name)

    def find(self, given: str, location: str, *, near: str = "") -> str | None:
        """Return the indexed name that `given` refers to, or None if there is none.

        Args:
            given: The name as the table has it.
            location: The table's path and line, for the error message.
            near: The table's directory. A recording at `near/given` takes precedence.

        Raises:
            SedError: If `given` matches several recordings. The message names them.
        """
        candidates = self._find_candidates(given, near)
        if len(candidates) > 1:
            file_name = PurePosixPath(given).name
            same_name = [name for name in candidates if PurePosixPath(name).name == file_name]
            if len(same_name) != 1 or len({split_file_name(name) for name in candidates}) > 1:
                raise SedError(f"{location}: {given} is ambiguous: it matches {format_name_list(candidates)}")
            return same_name[0]
        return candidates[0] if candidates else None

    def _find_candidates(self, given: str, near: str) -> list[str]:
        components = split_file_name(given)
        if near and (names := self._by_components.get(split_file_name(f"{near}/{given}"))):
            return names
        if names := self._by_components.get(components):
            return names
        longer_names = self._by_trailing_components.get(components, [])
        if longer_names:
            return longer_names
        for start in range(1, len(components)):
            if names := self._by_components.get(components[start:]):
                return names
        return []
