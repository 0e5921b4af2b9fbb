"""The front ends of clip classifiers."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sed.audio.samples import MAX_RATE, MIN_RATE
from sed.config import Config
from sed.errors import SedError
from sed.features.config import EncoderConfig, FrequencyRange, FrontEnd

ClipFeatureName = Literal["mfcc", "bimfcc", "logmel60", "logmel200", "smile6k", "smile983", "encoder"]
_SIZE_AND_HOP = {
    "mfcc": (61, 0.01),
    "bimfcc": (183, 0.01),
    "logmel60": (60, 0.02),
    "logmel200": (200, 0.02),
    "smile6k": (6373, 0.1),
    "smile983": (6373, 0.1),
    "encoder": (0, 5.0),  # one frame for the whole clip
}


class ClipFrontEnd(Config):
    """A classifier's front end.

    Attributes:
        rate: The sample rate in Hz to which clips are resampled.
        frequency_range: The lowest and highest analyzed frequency in Hz. None means 0 to half of `rate`.
        encoder: The pretrained encoder of the front end `encoder`.
    """

    name: ClipFeatureName
    rate: int = Field(ge=MIN_RATE, le=MAX_RATE)
    frequency_range: FrequencyRange | None = None
    encoder: EncoderConfig | None = None

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        if (self.name == "encoder") != (self.encoder is not None):
            raise ValueError("`--encoder` and the features `encoder` require each other")
        if self.frequency_range and self.frequency_range[1] > self.rate / 2:
            raise ValueError(f"frequency_range reaches above half of the rate {self.rate}")
        if self.frequency_range and self.frequency_range[0] and self.name.startswith("smile"):
            raise ValueError("openSMILE's features start at 0 Hz, so the LOW of frequency_range must be 0")
        return self

    @property
    def size(self) -> int:
        """Features per frame."""
        return 2 * self.encoder.size if self.encoder else _SIZE_AND_HOP[self.name][0]

    @property
    def hop(self) -> float:
        """Seconds between frames."""
        return _SIZE_AND_HOP[self.name][1]

    @property
    def selected_size(self) -> int:
        """The number of features that a model selects, on its training clips."""
        return 983 if self.name == "smile983" else self.size

    @property
    def stored(self) -> ClipFrontEnd:
        """The front end under whose name these values are stored."""
        return self.replace(name="smile6k") if self.name == "smile983" else self

    def extract(self, samples: np.ndarray, encoder_graph: bytes = b"") -> np.ndarray:
        """Return float32 (frames, size) of float32 (samples, channels) at `rate`. The gain has no effect.

        Raises:
            SedError: If `bimfcc` gets other than two channels, or openSMILE is needed and not installed.
        """
        band = self.frequency_range or (0, self.rate / 2)
        if self.encoder:
            from sed.features.embeddings import embed_clip

            front_end = FrontEnd(name="encoder", frequency_range=band, encoder=self.encoder)
            return embed_clip(samples, front_end, encoder_graph).reshape(1, -1)
        if self.name.startswith("smile"):
            from sed.features.smile import compute_functionals

            return compute_functionals(samples, self.rate)
        from sed.features.spectra import compute_log_mel, compute_mfcc

        if self.name == "mfcc":
            return compute_mfcc(samples, self.rate, hop=self.hop, frequency_range=band)
        if self.name != "bimfcc":
            window = 0.04 if self.size < 100 else 0.064
            return compute_log_mel(
                samples, self.rate, bands=self.size, window=window, hop=self.hop, frequency_range=band
            )
        if samples.shape[1] != 2:
            raise SedError(f"bimfcc needs a left and a right channel, but this has {samples.shape[1]}")
        left, right = samples[:, :1], samples[:, 1:]
        signals = left, right, left - right
        return np.hstack([compute_mfcc(signal, self.rate, hop=self.hop, frequency_range=band) for signal in signals])
