"""Reading a short span from anywhere in a long recording."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from soundfile import LibsndfileError, SoundFile

from sed.audio.reading import open_audio
from sed.audio.samples import check_finite, check_layout
from sed.errors import SedError

END_TOLERANCE = 0.25  # seconds by which a span may end after its recording


class AudioSpan(NamedTuple):
    """Float32 (samples, channels) at `rate` Hz, which start at the second `onset` of their recording."""

    samples: np.ndarray
    rate: int
    onset: float

    @property
    def offset(self) -> float:
        """The second of the recording at which the samples end."""
        return self.onset + len(self.samples) / self.rate

    def get_loudest_channel(self) -> np.ndarray:
        """Return (samples,) of the channel with the highest variance, without its DC offset."""
        channel = self.samples[:, self.samples.var(axis=0).argmax()]
        return channel - channel.mean()


def read_span(path: Path, onset: float, offset: float, *, before: float = 0, after: float = 0) -> AudioSpan:
    """Return the audio from `onset` to `offset`, with up to `before` and `after` seconds of context.

    Formats that libsndfile can seek in take constant time. Others are decoded from their start.

    Raises:
        SedError: If the file is unreadable or ends before `offset`.
    """
    first, last = max(0, onset - before), offset + after
    with suppress(LibsndfileError, OSError, SedError), path.open("rb") as file, SoundFile(file) as sound:
        check_layout(rate := sound.samplerate, sound.channels)
        sound.seek(start := round(first * rate))
        span = AudioSpan(sound.read(round(last * rate) - start, "float32", always_2d=True), rate, start / rate)
        check_finite(span.samples, rate)
        if len(span.samples) and span.offset > offset - 1e-3:  # or else the header may understate the length
            return span
    with open_audio(path) as audio:
        start, stop, position, parts = round(first * audio.rate), round(last * audio.rate), 0, []
        for block in audio.blocks:
            if position + len(block) > start:
                parts.append(block[max(0, start - position) : stop - position])
            if (position := position + len(block)) >= stop:
                break
        if (duration := position / audio.rate) <= onset or duration < offset - END_TOLERANCE or not parts:
            raise SedError(f"lasts {duration:.2f} s, so it has no span from {onset:g} to {offset:g} s")
        return AudioSpan(np.concatenate(parts), audio.rate, start / audio.rate)
