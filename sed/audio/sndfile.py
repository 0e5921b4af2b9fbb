"""Decoding through libsndfile, with checks for the files on which it stops early without an error."""

import re
from collections.abc import Callable, Generator, Iterator
from typing import BinaryIO

import numpy as np
from soundfile import LibsndfileError, SoundFile

from sed.audio.file_view import FileView, get_file_size, read_at
from sed.audio.headers import open_checked_view
from sed.audio.samples import BLOCK_VALUES, AudioStream, as_float
from sed.errors import SedError

_UNKNOWN_LENGTH = 1 << 60  # libsndfile reports at least this many samples if the header states none
_MAX_OGG_PAGE_BYTES = 1 << 16
_LENGTH_TOLERANCE = 3 * 1152  # samples by which an MP3 encoder's count may be wrong
_FLAC_LENGTH_END = 26  # the 36-bit sample count in STREAMINFO ends at this byte


class _SequentialSoundFile(SoundFile):
    def seekable(self) -> bool:
        """Keep soundfile from seeking after each read, which restarts an MP3 decoder in mid-stream."""
        return False


def open_sndfile(file: BinaryIO, notify: Callable[[str], None]) -> AudioStream:
    """Open `file` for decoding. `notify` receives a message if the header states a wrong length.

    Raises:
        LibsndfileError: If libsndfile does not support the format.
        SedError: If the file is truncated or corrupt. Iterating over the blocks may raise it too.
    """
    if read_at(file, 0, 4) == b"fLaC":
        return _open_flac(file, notify)
    sound, declared_length = _open_part(file, open_checked_view(file, notify), 0)
    return AudioStream(sound.samplerate, sound.channels, _read_parts(file, sound, declared_length), declared_length)


def check_ogg_end(file: BinaryIO) -> None:
    """Raise `SedError` unless the last Ogg page is complete and has the end-of-stream flag."""
    tail = read_at(file, max(0, get_file_size(file) - _MAX_OGG_PAGE_BYTES), _MAX_OGG_PAGE_BYTES)
    page = tail[tail.rfind(b"OggS\0") :]
    if not (len(page) > 26 and page[5] & 4 and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])):
        raise SedError("truncated: the last Ogg page is incomplete, or does not end the stream")


def _read_blocks(sound: SoundFile, position: int, stop: int) -> Generator[np.ndarray, None, int]:
    """Yield blocks until the sample count `position` reaches `stop` or the audio ends, and return that count."""
    dtype = "int16" if sound.subtype == "PCM_16" else "float32"  # NumPy converts faster than libsndfile
    try:
        while len(block := sound.read(min(BLOCK_VALUES // sound.channels, stop - position), dtype, always_2d=True)):
            position += len(block)
            yield as_float(block)
    except LibsndfileError as error:
        seconds = position / sound.samplerate
        raise SedError(f"truncated or corrupt after {seconds:.1f} s: {error.error_string}") from None
    return position


def _open_flac(file: BinaryIO, notify: Callable[[str], None]) -> AudioStream:
    """Hide the sample count from libsndfile, so that every frame is decoded, and compare the counts at the end."""
    header = int.from_bytes(read_at(file, 0, _FLAC_LENGTH_END).ljust(_FLAC_LENGTH_END, b"\0"))
    declared_length, frame_length = header % (1 << 36), int.from_bytes(read_at(file, 10, 2))
    view = FileView(file, _FLAC_LENGTH_END, header=(header - declared_length).to_bytes(_FLAC_LENGTH_END))
    sound = _SequentialSoundFile(view)

    def read_blocks() -> Iterator[np.ndarray]:
        with sound:
            length = yield from _read_blocks(sound, 0, declared_length or _UNKNOWN_LENGTH)
            if length == declared_length:
                try:
                    next_sample = sound.read(1, "float32", always_2d=True)
                except LibsndfileError:  # a tag follows the last frame
                    return
                if not len(next_sample):
                    return
                yield next_sample
                length = yield from _read_blocks(sound, length + 1, _UNKNOWN_LENGTH)
        if declared_length:
            declared_seconds, seconds = declared_length / sound.samplerate, length / sound.samplerate
            # Only the last frame of a stream is shorter than the others.
            if length < declared_length != 2 * length and length % max(1, frame_length) == 0:
                raise SedError(f"truncated: it ends after {seconds:.1f} of {declared_seconds:.1f} s")
            notify(f"the header states {declared_seconds:.3f} s, but the file holds {seconds:.3f} s; all of it is read")

    return AudioStream(sound.samplerate, sound.channels, read_blocks(), declared_length)


def _open_part(file: BinaryIO, view: FileView, start: int) -> tuple[SoundFile, int]:
    """Open `view`, which begins at byte `start` of `file`. Also return its declared sample count, or 0."""
    sound = _SequentialSoundFile(view)
    if sound.format == "MP3":
        while (tag := read_at(file, start, 10)).startswith(b"ID3"):
            start += 10 + sum(byte << 7 * index for index, byte in enumerate(reversed(tag[6:])))
        if not re.search(b"Xing|Info", read_at(file, start, 48)):
            # libsndfile estimates the length from the file size and the first frame's bit rate, and stops there.
            sound.close()
            return _SequentialSoundFile(FileView(file, start, start + 32 * (get_file_size(file) - start))), 0
    return sound, sound.frames if sound.frames < _UNKNOWN_LENGTH else 0


def _read_parts(file: BinaryIO, sound: SoundFile, declared_length: int) -> Iterator[np.ndarray]:
    """Yield the blocks of `sound`, and then of any MP3 or Ogg files that are concatenated to it."""
    rate, channels, position, start = sound.samplerate, sound.channels, 0, 0
    while True:
        stop = position + (declared_length or _UNKNOWN_LENGTH)
        with sound:
            position = yield from _read_blocks(sound, position, stop)
        if declared_length and position < stop - _LENGTH_TOLERANCE:
            raise SedError(f"truncated or corrupt: it ends after {position / rate:.1f} of {stop / rate:.1f} s")
        if sound.format == "OGG":
            check_ogg_end(file)
        if sound.format not in ("MP3", "OGG") or not (start := _find_next_part(file, sound.format, start)):
            return
        try:
            sound, declared_length = _open_part(file, FileView(file, start), start)
        except LibsndfileError:  # only a tag follows
            return
        if (sound.samplerate, sound.channels) != (rate, channels):
            raise SedError(f"its sample rate or channel count changes after {position / rate:.1f} s")


def _find_next_part(file: BinaryIO, format_name: str, start: int) -> int:
    """Return the offset of the part after the one at `start`, which has just been decoded, or 0 if there is none."""
    if format_name == "MP3":
        offset = file.tell()
        match = re.match(rb"(?:TAG.{125})?\0*(ID3|\xff[\xe0-\xff])", read_at(file, offset, 4096), re.DOTALL)
    else:  # the decoder has read ahead
        offset = max(start, file.tell() - 2 * _MAX_OGG_PAGE_BYTES)
        data = read_at(file, offset, 4 * _MAX_OGG_PAGE_BYTES)
        match = re.search(rb"OggS\0[\x04\x05].*?(OggS\0\x02)", data, re.DOTALL)
    return offset + match.start(1) if match and offset + match.start(1) > start else 0
