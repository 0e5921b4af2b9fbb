"""Summarizing a data set's audio files on all cores, with a cache of the results."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import soundfile
import soxr
from pydantic import TypeAdapter, ValidationError

from sed.datasets.decoding import AudioSummary, DecodeMode, summarize_audio
from sed.errors import SedError
from sed.files import compute_digest, get_cache_directory, write_atomically
from sed.parallel import get_cpu_count, open_thread_pool
from sed.progress import track_progress

_CACHE_VERSION = 1  # increment when a change to decoding changes any `AudioSummary`
_CACHE_SCHEMA = TypeAdapter(dict[str, AudioSummary])


def _get_cache_path(root: Path, cache_name: str) -> Path:
    key = compute_digest(_CACHE_VERSION, soundfile.__libsndfile_version__, soxr.__version__, root.resolve(), cache_name)
    return get_cache_directory() / "summaries" / f"{key}.json"


def _get_file_key(root: Path, name: str, mode: DecodeMode) -> str:
    status = (root / name).stat()
    return compute_digest(name, mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def summarize_files(root: Path, modes: Mapping[str, DecodeMode], cache_name: str) -> dict[str, AudioSummary | SedError]:
    """Return the summary or the error of each file, and decode only files that are new or have changed.

    Args:
        root: The directory that the names are relative to.
        modes: The decode mode for each file name.
        cache_name: Separates the caches of different uses of `root`. Each holds the files of its last use.
    """
    cached: dict[str, AudioSummary] = {}
    with suppress(OSError, ValidationError):  # a missing or damaged cache only costs time
        cached = _CACHE_SCHEMA.validate_json(_get_cache_path(root, cache_name).read_bytes())
    results: dict[str, AudioSummary | SedError] = {}
    keys = {}
    for name, mode in modes.items():
        try:
            keys[name] = _get_file_key(root, name, mode)
        except OSError as error:
            results[name] = SedError(f"{root / name}: {error.strerror}")
    cached = {key: cached[key] for key in keys.values() if key in cached}
    results |= {name: cached[key] for name, key in keys.items() if key in cached}
    if not (pending := [name for name in modes if name not in results]):
        return results

    def summarize_file(name: str) -> AudioSummary | SedError:
        try:
            return summarize_audio(root / name, modes[name])
        except SedError as error:
            return error

    try:
        with open_thread_pool(get_cpu_count()) as pool:
            summaries = pool.map(summarize_file, pending, buffersize=4 * get_cpu_count())
            for name, summary in zip(pending, track_progress(summaries, "Reading audio", len(pending)), strict=True):
                results[name] = summary
                if isinstance(summary, AudioSummary):
                    cached[keys[name]] = summary
    finally:  # an interrupted run keeps its finished files
        with suppress(OSError, SedError), write_atomically(_get_cache_path(root, cache_name)) as temporary_path:
            temporary_path.write_bytes(_CACHE_SCHEMA.dump_json(cached))
    return results
