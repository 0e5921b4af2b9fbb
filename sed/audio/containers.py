"""Decoding M4A, WavPack, video and the other formats that libsndfile lacks, through the optional PyAV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from sed.audio.file_view import read_at
from sed.audio.samples import BLOCK_VALUES, AudioStream
from sed.audio.sndfile import check_ogg_end
from sed.errors import SedError

# FFmpeg's demuxers and their signatures. No playlist format is allowed, because it could name other files or hosts.
_SIGNATURES = {
    "mov": rb".{4}(ftyp|moov|mdat|wide)",
    "matroska": rb"\x1aE\xdf\xa3",
    "avi": rb"RIFF.{4}AVI ",
    "asf": rb"0&\xb2u",
    "amr": rb"#!AMR",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "caf": rb"caff",
    "mp3": rb"ID3",
    "wv": rb"wvpk",
    "flac": rb"fLaC",
    "ogg": rb"OggS",
    "ape": rb"MAC ",
    "tta": rb"TTA1",
    "ac3": rb"\x0b\x77",
    "eac3": rb"\x0b\x77",
    "flv": rb"FLV\x01",
    "mpeg": rb"\0\0\x01\xba",
    "mpegts": rb"G.{187}G.{187}G|.{4}G.{191}G.{191}G",
}
_FORMATS_WITH_EXACT_DURATION = {"mov", "wv", "flac", "ape", "tta"}
_MIN_DELAY_SECONDS = 0.05  # a shorter delay of the audio track is the codec's


@contextmanager
def open_container(file: BinaryIO) -> Iterator[AudioStream]:
    """Yield the first audio track. Raises `SedError` if it cannot be decoded, or if PyAV is not installed."""
    header = read_at(file, 0, 512)
    if not any(re.match(signature, header, re.DOTALL) for signature in _SIGNATURES.values()):
        raise SedError("cannot be decoded: it is not audio in a known format, or its header is damaged")
    try:
        import av
    except ImportError:
        raise SedError("this format needs PyAV: install sedlab's `av` extra, or run `pip install av`") from None
    if header.startswith(b"OggS"):
        check_ogg_end(file)
    file.seek(0)
    try:
        with av.open(file, "r", options={"format_whitelist": ",".join(_SIGNATURES)}) as container:
            if not container.streams.audio:
                raise SedError("has no audio track")
            track = container.streams.audio[0]
            frames = container.decode(track)
            if (first := next(frames, None)) is None:
                raise SedError("holds no samples")
            rate, channels = first.sample_rate, first.layout.nb_channels
            converter = av.AudioResampler("flt", first.layout, rate, BLOCK_VALUES // channels)
            declared_length = 0
            if _FORMATS_WITH_EXACT_DURATION.intersection(container.format.name.split(",")):
                declared_length = int((track.duration or 0) * (track.time_base or 0) * rate)
            # The audio track of a video may start after the picture; times count from the start of the container.
            delay = round(((first.time or 0) - (container.start_time or 0) / av.time_base) * rate)
            # The duration of an MP4 track includes priming samples and edits; that of a lossless file is exact.
            tolerance = rate if "mov" in container.format.name else 1
            blocks = _convert_frames(chain([first], frames, [None]), converter, delay, declared_length - tolerance)
            yield AudioStream(rate, channels, blocks, declared_length)
    except av.FFmpegError as error:
        raise SedError(f"truncated or corrupt: {error.strerror}") from None


def _convert_frames(frames: Iterator[Any], converter: Any, delay: int, min_length: int) -> Iterator[np.ndarray]:
    """Yield `delay` samples of silence and then `frames`. Raises `SedError` if the total is below `min_length`."""
    length, rate, channels = 0, converter.rate, converter.layout.nb_channels
    if delay > _MIN_DELAY_SECONDS * rate:
        for start in range(0, delay, converter.frame_size):
            yield np.zeros((min(converter.frame_size, delay - start), channels), np.float32)
    for frame in frames:
        try:
            converted_frames = converter.resample(frame)
        except ValueError:
            raise SedError(f"its sample rate or channel count changes after {length / rate:.1f} s") from None
        for block in converted_frames:
            length += block.samples
            yield block.to_ndarray().reshape(-1, channels)
    if length + max(0, delay) < min_length:
        raise SedError(f"truncated: it ends after {length / rate:.1f} s, before the duration in its header")
