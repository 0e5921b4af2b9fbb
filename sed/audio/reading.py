"""Decoding audio files in blocks."""

import io
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from soundfile import LibsndfileError

from sed.audio.samples import BLOCK_VALUES, AudioStream, as_columns, as_float, check_finite, check_layout
from sed.audio.sndfile import open_sndfile
from sed.errors import SedError
from sed.progress import log_message


class DecodeLimit(NamedTuple):
    """How much audio may still be decoded, in `seconds` and in `values` (samples times channels)."""

    seconds: float
    values: float
    description: str

    def subtract(self, sample_count: float, rate: int, channels: int) -> DecodeLimit:
        """Return the limit that remains after `sample_count` samples. Raises `SedError` if they exceed it."""
        seconds, values = self.seconds - sample_count / rate, self.values - sample_count * channels
        if seconds < 0 or values < 0:
            raise SedError(f"too long: the limit is {self.description}")
        return DecodeLimit(seconds, values, self.description)


NO_LIMIT = DecodeLimit(math.inf, math.inf, "")
AudioInput = str | os.PathLike[str] | bytes | ArrayLike
_log_once = lru_cache(maxsize=4096)(log_message)  # a command may decode a file several times


@contextmanager
def open_audio(source: Path | bytes, limit: DecodeLimit = NO_LIMIT) -> Iterator[AudioStream]:
    """Open a file, or the bytes of one. A header that states a wrong length is corrected, with a notice on stderr.

    Raises:
        SedError: If the file is missing, empty, truncated, corrupt or beyond `limit`. Every `SedError` that is raised
            in the block is prefixed with the path.
    """
    prefix = f"{source}: " if isinstance(source, Path) else ""
    try:
        with (
            io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file,
            _open_decoder(file, lambda notice: _log_once(prefix + notice)) as audio,
        ):
            check_layout(audio.rate, audio.channels)
            limit.subtract(audio.declared_length, audio.rate, audio.channels)
            yield audio._replace(blocks=_validate_blocks(audio, limit))
    except (SedError, FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise SedError(f"{prefix}{error.strerror if isinstance(error, OSError) else error}") from None


@contextmanager
def open_input(
    audio: AudioInput, rate: int | None, limit: DecodeLimit
) -> Iterator[tuple[int, int, Iterable[np.ndarray]]]:
    """Yield the sample rate, the channel count and the float32 (samples, channels) blocks of a file or an array.

    Args:
        audio: A path, the bytes of a file, or an array of shape (samples,) or (samples, channels).
        rate: The sample rate of an array in Hz; None for a file.
        limit: The most audio to accept.
    """
    if isinstance(audio, str | os.PathLike | bytes):
        if rate is not None:
            raise SedError("a file has its own sample rate; `rate` is for arrays")
        with open_audio(audio if isinstance(audio, bytes) else Path(audio), limit) as stream:
            yield stream.rate, stream.channels, stream.blocks
    elif rate is None:
        raise SedError("an array needs its sample rate, as in `rate=44100`")
    else:
        samples = as_columns(audio)
        channels = samples.shape[1]
        check_layout(rate, channels)
        block_size = BLOCK_VALUES // channels
        blocks = (as_float(samples[start : start + block_size]) for start in range(0, len(samples), block_size))
        yield int(rate), channels, _validate_blocks(AudioStream(rate, channels, blocks), limit) if len(samples) else []


def _validate_blocks(audio: AudioStream, limit: DecodeLimit) -> Iterator[np.ndarray]:
    sample_count = 0
    for block in audio.blocks:
        check_finite(block, audio.rate, sample_count)
        sample_count += len(block)
        limit.subtract(sample_count, audio.rate, audio.channels)
        yield block
    if not sample_count:
        raise SedError("holds no samples")


@contextmanager
def _open_decoder(file: BinaryIO, notify: Callable[[str], None]) -> Iterator[AudioStream]:
    if not file.seekable():  # a pipe
        file = io.BytesIO(file.read())
    if not file.read(1):
        raise SedError("the file is empty")
    with ExitStack() as stack:
        try:
            audio = open_sndfile(file, notify)
        except LibsndfileError:
            from sed.audio.containers import open_container

            audio = stack.enter_context(open_container(file))
        yield audio
