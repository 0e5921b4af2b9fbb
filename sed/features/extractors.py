"""The streaming interface of a detector's front end."""

from typing import Protocol

import numpy as np

from sed.features.config import FrontEnd


class Extractor(Protocol):
    """Computes the features of one stream. `state` holds everything that it retains between calls."""

    state: dict[str, np.ndarray]

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take float32 (samples, channels) at the front end's rate, and return the completed (frames, features)."""

    def flush(self) -> np.ndarray:
        """Return the remaining frames at the end of the stream."""


def create_extractor(front_end: FrontEnd, channel_count: int, encoder_graph: bytes = b"") -> Extractor:
    """Return a new extractor. `encoder_graph` is the ONNX graph of `front_end.encoder`, if there is one."""
    # Imported on demand, because loading Numba takes longer than analyzing a short file.
    match front_end.name:
        case "logmel":
            from sed.features.logmel import LogMelExtractor

            return LogMelExtractor(channel_count, front_end)
        case "encoder":
            from sed.features.embeddings import EmbeddingExtractor

            return EmbeddingExtractor(channel_count, front_end, encoder_graph)
        case "auditory":
            from sed.features.auditory import AuditoryExtractor

            return AuditoryExtractor(channel_count)
        case "thesis":
            from sed.features.thesis import ThesisExtractor

            return ThesisExtractor(channel_count)


def get_delay_frames(front_end: FrontEnd) -> int:
    """Return the most frames by which a causal front end's output lags behind its input."""
    if not front_end.encoder:
        return 0
    from sed.features.embeddings import get_block_layout

    return sum(get_block_layout(front_end))
