"""Finding the audio files in a directory."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sed.progress import log_message

_SUFFIX_GROUPS = (
    ".wav .wave .bwf .w64 .rf64 .flac .ogg .oga .opus .mp3 .mp2 .aif .aiff .aifc .au .snd .caf .sph .voc",  # libsndfile
    ".m4a .m4b .m4r .aac .wma .amr .awb .3ga .mka .weba .wv .ape .tta .spx .ac3 .eac3",  # PyAV
    ".3gp .mp4 .m4v .mov .mkv .webm .avi .wmv .flv .ogv .mpg .mpeg .mts .m2ts",  # video, through PyAV
)
AUDIO_SUFFIXES = frozenset(suffix for group in _SUFFIX_GROUPS for suffix in group.split())
_UNSUPPORTED_SUFFIX = re.compile(r"\.(raw|pcm|wac|w4v|zc|sud|dsf|dff|dts|shn|tak|mpc|gsm|ra|rm|dss|ds2|vox|sd2|m4p)")
_AUDIO_SIGNATURE = re.compile(rb"(RIF[FX]|RF64)....WAVE|FORM....AIF|fLaC|OggS|ID3[\2-\4]|wvpk|....ftypM4A", re.DOTALL)


def is_hidden_file(name: str) -> bool:
    """Return whether a file or directory name is hidden, or belongs to the operating system."""
    return name.startswith(".") or name in ("__MACOSX", "$RECYCLE.BIN", "@eaDir")


def find_files(directory: Path, suffixes: Collection[str] = AUDIO_SUFFIXES) -> list[Path]:
    """Return the sorted paths below `directory` that have one of the lower-case `suffixes` and are not hidden.

    With the default `suffixes`, each audio file that is skipped because of its suffix is named on stderr.
    """

    def raise_error(error: OSError) -> None:
        raise error

    paths, visited = [], set()
    for parent, subdirectories, names in os.walk(directory, onerror=raise_error, followlinks=True):
        visited.add(Path(parent).resolve())
        subdirectories[:] = sorted(
            name for name in subdirectories if not is_hidden_file(name) and Path(parent, name).resolve() not in visited
        )
        paths += [Path(parent, name) for name in names if not is_hidden_file(name)]
    matches = []
    for path in sorted(paths):
        if path.suffix.lower() in suffixes:
            matches.append(path)
        elif suffixes is AUDIO_SUFFIXES and _appears_to_be_audio(path):
            log_message(f"{path}: skipped; it appears to be audio, but its suffix is not that of a supported format")
    return matches


def _appears_to_be_audio(path: Path) -> bool:
    if _UNSUPPORTED_SUFFIX.fullmatch(path.suffix.lower()):
        return True
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return bool(_AUDIO_SIGNATURE.match(file.read(12)))
    return False
