"""The configs of front ends: the stage that turns audio into frames of features."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from sed.audio.samples import MAX_RATE, MIN_RATE
from sed.config import Config

FeatureName = Literal["auditory", "thesis", "logmel", "encoder"]
FrequencyRange = tuple[float, float]

# Part of every feature store's cache key. Increment it when a front end computes other values.
FEATURE_VERSION = 2
ADJUSTABLE_FEATURES = ("logmel", "encoder")  # whose frequency range and time scale are parameters
DEFAULT_FREQUENCY_RANGE = (0.0, 8000.0)
LOG_MEL_BAND_COUNT = 64
EMBEDDING_LAYER_COUNT = 4
_AUDITORY_FEATURE_COUNT = 160
_SAMPLE_RATE_STEP = 4000  # keeps the hop length a whole number of samples at every time scale


def get_sample_rate(frequency_range: FrequencyRange) -> int:
    """Return the lowest supported sample rate in Hz whose Nyquist frequency covers `frequency_range`."""
    return _SAMPLE_RATE_STEP * math.ceil(2 * frequency_range[1] / _SAMPLE_RATE_STEP)


class EncoderConfig(Config):
    """A pretrained encoder's ONNX graph.

    Attributes:
        name: The name of the checkpoint or file, without a directory.
        digest: A digest of the graph.
        input_name: `log_mel` for Whisper's spectrogram, or `waveform`.
        band_count: The mel bands of a `log_mel` input.
        sample_rate: The rate in Hz of the audio that the encoder was trained on.
        input_length: The samples of a `waveform` input, or 0 if the graph accepts any length.
        layers: The layers whose outputs the embedding concatenates, in equal parts.
        size: The values in one embedding.
    """

    name: str
    digest: str
    input_name: Literal["log_mel", "waveform"]
    band_count: int = Field(80, ge=1, le=256)
    sample_rate: int = Field(16_000, ge=MIN_RATE, le=MAX_RATE)
    input_length: int = Field(0, ge=0, le=60 * 48_000)
    layers: tuple[int, ...] = Field((1,), min_length=1)
    size: int = Field(ge=1, le=32_768)


class FrontEnd(Config):
    """A detector's front end. Frame t covers the hops t and t + 1 of the audio at `sample_rate`.

    Attributes:
        frequency_range: The lowest and highest analyzed frequency in Hz.
        time_scale: The factor by which windows and hops are shorter than usual, for short events.
        encoder: The pretrained encoder of the front end `encoder`.
    """

    name: FeatureName
    frequency_range: FrequencyRange = DEFAULT_FREQUENCY_RANGE
    time_scale: float = Field(1, ge=0.25, le=4)
    encoder: EncoderConfig | None = None

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        low, high = self.frequency_range
        if not 0 <= low <= 0.8 * high or not 50 <= high <= MAX_RATE / 2:
            raise ValueError(
                f"frequency_range {low:g},{high:g}: HIGH must be from 50 to {MAX_RATE // 2} Hz, "
                "and LOW from 0 to 80% of HIGH"
            )
        if not math.log2(self.time_scale).is_integer():
            raise ValueError(f"time_scale must be 0.25, 0.5, 1, 2 or 4, not {self.time_scale:g}")
        if (self.name == "encoder") != (self.encoder is not None):
            raise ValueError("`--encoder` and the features `encoder` require each other")
        if self.name not in ADJUSTABLE_FEATURES and (self.frequency_range, self.time_scale) != (
            DEFAULT_FREQUENCY_RANGE,
            1,
        ):
            raise ValueError(f"{self.name} features are fixed to 8000 Hz and frames of 10 ms; use `--features logmel`")
        return self

    @property
    def causal(self) -> bool:
        """Whether frames are available before the recording ends, as a stream requires."""
        return self.name != "thesis"

    @property
    def sample_rate(self) -> int:
        """The rate in Hz to which audio is resampled."""
        return get_sample_rate(self.frequency_range)

    @property
    def frame_rate(self) -> float:
        """Frames per second."""
        return (50 if self.encoder else 100) * self.time_scale

    @property
    def hop_length(self) -> int:
        """Samples between frames."""
        return round(self.sample_rate / self.frame_rate)

    @property
    def size(self) -> int:
        """Features per frame."""
        if self.encoder:
            return self.encoder.size
        return LOG_MEL_BAND_COUNT if self.name == "logmel" else _AUDITORY_FEATURE_COUNT

    def get_settings(self) -> dict[str, object]:
        """Return the recipe settings that describe this front end."""
        settings = {"features": self.name, "frequency_range": self.frequency_range, "time_scale": self.time_scale}
        return settings | {"encoder": self.encoder.name if self.encoder else None}

    def describe(self) -> str:
        """Return the parameters as a phrase for messages."""
        name, (low, high) = self.encoder.name if self.encoder else self.name, self.frequency_range
        return f"{name} features of {low:g} to {high:g} Hz at {self.frame_rate:g} frames per second"

    def count_frames(self, sample_count: int) -> int:
        """Return the number of whole frames in `sample_count` samples."""
        return max(0, sample_count // self.hop_length - 1)
