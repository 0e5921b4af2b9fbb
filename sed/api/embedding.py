"""`embed`: build or update the embedding index of an archive."""

import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sed.api.audio_inputs import STDIN, AudioInputs, ErrorLog, PathArgument
from sed.archive.index import Embedder, EmbeddingIndex, Entry
from sed.audio.reading import open_audio
from sed.errors import SedError
from sed.execution.file_jobs import map_file_jobs
from sed.export.encoders.loading import load_encoder
from sed.features.config import FrequencyRange, FrontEnd
from sed.progress import log_message, track_progress

DEFAULT_ENCODER = "whisper-base"
_PROBED_FILE_COUNT = 9
_MIN_ULTRASOUND_RATE = 96_001


@dataclass(frozen=True)
class EmbeddingResult:
    """The state of an archive's index.

    Attributes:
        directory: Where the index is stored.
        file_count, hours: The indexed recordings and their total duration.
        embedded_count: How many of them were new or had changed.
        errors: One message for each file that could not be indexed.
    """

    directory: Path
    file_count: int
    hours: float
    embedded_count: int
    errors: list[str]


def list_recordings(audio: PathArgument | Sequence[PathArgument], errors: ErrorLog) -> dict[Path, str]:
    """Return the name of each file in `audio` as it was given, by its resolved path."""
    names = AudioInputs(audio, errors).names
    if STDIN in names:
        raise SedError("an archive consists of files; `-` (stdin) cannot be indexed")
    return {Path(name).resolve(): name for name in names}


def _choose_frequency_range(recordings: Sequence[Path]) -> FrequencyRange:
    """Return 0 to 8 or 16 kHz, or the whole band of ultrasound recordings, by the median sample rate of a few."""
    rates = []
    for path in sorted(recordings)[:: len(recordings) // _PROBED_FILE_COUNT + 1]:
        with suppress(SedError), open_audio(path) as audio:
            rates.append(audio.rate)
    rate = statistics.median_low(rates or [16_000])
    return 0.0, float(rate // 2 if rate >= _MIN_ULTRASOUND_RATE else 16_000 if rate >= 32_000 else 8000)


def open_index(recordings: Sequence[Path], encoder: str, frequency_range: FrequencyRange | None) -> EmbeddingIndex:
    """Return the index of an encoder and a frequency range, which by default suits `recordings`."""
    config, graph = load_encoder(encoder)
    values = {"encoder": config, "frequency_range": frequency_range or _choose_frequency_range(recordings)}
    return EmbeddingIndex(Embedder(FrontEnd.parse({"name": "encoder", **values}, source="options"), graph))


def update_index(
    index: EmbeddingIndex,
    recordings: Sequence[Path],
    errors: ErrorLog,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> tuple[list[Entry], int]:
    """Embed the recordings that are new or have changed. Return the entries of all readable ones, and that count."""
    entries = {recording: index.find_entry(recording) for recording in recordings}
    if pending := [recording for recording, entry in entries.items() if entry is None]:
        log_message(f"Embedding {len(pending)} of {len(entries)} files: {index.embedder.front_end.describe()}.")
        with map_file_jobs(index.embedder, pending, workers=workers, scheduler=scheduler) as results:
            for recording, result in zip(pending, track_progress(results, "Embedding", len(pending)), strict=True):
                if isinstance(result, SedError):
                    errors.add(result)
                    continue
                index.write_entry(recording, result)
                if not (entry := index.find_entry(recording)):
                    errors.add(SedError(f"{recording}: changed while it was being embedded"))
                entries[recording] = entry
    if not any(entries.values()):
        raise SedError("no audio file could be indexed")
    return [entry for entry in entries.values() if entry], sum(bool(entries[recording]) for recording in pending)


def embed(
    audio: PathArgument | Sequence[PathArgument],
    *,
    encoder: str = DEFAULT_ENCODER,
    frequency_range: FrequencyRange | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> EmbeddingResult:
    """Index the recordings that are new or have changed. After an interruption, the same call resumes.

    Args:
        audio: Files, directories or wildcard patterns.
        encoder: A pretrained encoder: a built-in name, a hub ID, a directory or an ONNX file.
        frequency_range: The analyzed range in Hz. By default it follows from the recordings' sample rate.
        workers: Files to embed at once. By default, one per core.
        scheduler: The address of a Dask scheduler whose workers see the files at the same paths.

    Raises:
        SedError: If an argument is invalid or no file can be indexed. Errors of single files are in the result.
    """
    errors = ErrorLog()
    recordings = list(list_recordings(audio, errors))
    index = open_index(recordings, encoder, frequency_range)
    entries, embedded_count = update_index(index, recordings, errors, workers=workers, scheduler=scheduler)
    hours = sum(entry.duration for entry in entries) / 3600
    return EmbeddingResult(index.directory, len(entries), hours, embedded_count, errors.messages)
