"""Front ends and pretrained encoders, and the stores that hold their features."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from sed.audio.resampling import Resampler
from sed.audio.samples import as_columns, as_float, check_finite, check_layout
from sed.features.clips import ClipFeatureName, ClipFrontEnd
from sed.features.config import FeatureName, FrontEnd
from sed.features.extractors import create_extractor

__all__ = ["FeatureName", "FrontEnd", "extract"]

_BLOCK_SECONDS = 5


def extract(
    samples: ArrayLike,
    rate: int,
    name: FeatureName | ClipFeatureName | FrontEnd = "auditory",
    *,
    encoder_graph: bytes = b"",
) -> np.ndarray:
    """Compute the features of a whole recording.

    Args:
        samples: Audio of shape (samples,) or (samples, channels).
        rate: Its sample rate in Hz.
        name: The name of a front end with default parameters, or a config such as `detector.info.front_end`.
        encoder_graph: The ONNX graph of the config's pretrained encoder, if it has one.

    Returns:
        Unstandardized float32 (frames, features).

    Raises:
        SedError: If the name is unknown or the audio is invalid.
    """
    audio = as_columns(samples)
    check_layout(rate, audio.shape[1])
    if name in get_args(ClipFeatureName):
        check_finite(audio := as_float(audio), rate)
        return ClipFrontEnd.parse({"name": name, "rate": rate}, source="features").extract(audio)
    front_end = name if isinstance(name, FrontEnd) else FrontEnd.parse({"name": name}, source="features")
    extractor = create_extractor(front_end, audio.shape[1], encoder_graph)
    resampler = Resampler(int(rate), audio.shape[1], front_end.sample_rate)
    parts, block_length = [], _BLOCK_SECONDS * int(rate)
    for start in range(0, len(audio), block_length):
        block = as_float(audio[start : start + block_length])
        check_finite(block, rate, start)
        parts.append(extractor.push(resampler.push(block)))
    return np.concatenate([*parts, extractor.push(resampler.flush()), extractor.flush()])
