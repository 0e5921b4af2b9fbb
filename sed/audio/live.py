"""Live audio from a pipe, or from the microphone through the optional sounddevice."""

import sys
from collections.abc import Iterator
from io import BufferedReader
from typing import cast

import numpy as np

from sed.audio.samples import AudioStream, as_float, from_pcm
from sed.errors import SedError
from sed.progress import log_message

_READ_BYTES = 1 << 19
_MICROPHONE_SECONDS = 0.02


def open_stdin(rate: int, channels: int) -> AudioStream:
    """Open raw little-endian 16-bit PCM on stdin. Each block holds the samples that have arrived so far."""

    def read_blocks() -> Iterator[np.ndarray]:
        file = cast(BufferedReader, sys.stdin.buffer)
        data = file.read(4)
        if data in (b"RIFF", b"fLaC", b"OggS"):
            raise SedError("stdin holds an audio file, not raw PCM; use `sedlab detect -`")
        while new_data := file.read1(_READ_BYTES):
            data += new_data
            aligned_size = len(data) - len(data) % (2 * channels)
            yield as_float(from_pcm(data[:aligned_size], channels))
            data = data[aligned_size:]

    return AudioStream(rate, channels, read_blocks())


def open_microphone(device: str | None, rate: int | None, channels: int) -> AudioStream:
    """Open an input device, given by index or by part of its name. None selects the default device or rate."""
    try:
        import sounddevice
    except ImportError:
        raise SedError(
            "`--mic` needs sounddevice: install sedlab's `mic` extra, or run `pip install sounddevice`"
        ) from None
    except OSError:
        raise SedError(
            "`--mic` needs the PortAudio library; on Debian and Ubuntu its package is libportaudio2"
        ) from None
    try:
        device_id = int(device) if device and device.isdecimal() else device
        source = sounddevice.InputStream(rate, device=device_id, channels=channels, dtype="float32")
    except (sounddevice.PortAudioError, ValueError) as error:
        raise SedError(f"cannot open the microphone: {error}") from None

    def read_blocks() -> Iterator[np.ndarray]:
        try:
            with source:
                while True:
                    block, overflowed = source.read(round(source.samplerate * _MICROPHONE_SECONDS))
                    if overflowed:
                        log_message("Microphone buffer overflow: later times are early by the lost duration.")
                    yield block
        except sounddevice.PortAudioError as error:
            raise SedError(f"the microphone stopped: {error}") from None

    return AudioStream(round(source.samplerate), channels, read_blocks())
