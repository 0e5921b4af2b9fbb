"""The members of a classifier. Each maps a clip's features to one score per class."""

from collections.abc import Callable

import numpy as np

from sed.inference.gaussian_mixtures import IVectorScorer, MixtureScorer

Arrays = dict[str, np.ndarray]
Scorer = Callable[[np.ndarray], np.ndarray]
WHOLE_CLIP = 0  # as a segment length
_BATCH_FRAMES = 4000
_MAX_SEGMENT_FRAMES = 6000
_ARRAY_SCORERS: dict[str, Callable[[Arrays], Scorer]] = {"gmm": MixtureScorer, "ivector": IVectorScorer}


def tile_frames(frames: np.ndarray, length: int) -> np.ndarray:
    """Repeat `frames` along the first axis up to `length`, if it is shorter."""
    return frames if len(frames) >= length else frames[np.arange(length) % len(frames)]


def split_segments(frames: np.ndarray, length: int) -> list[np.ndarray]:
    """Cover a clip with segments of `length` frames that overlap by about half.

    A clip of up to 1.5 times `length` is a single segment, as is any clip if `length` is `WHOLE_CLIP`.
    """
    frames = tile_frames(frames, length)
    excess = len(frames) - length
    if length == WHOLE_CLIP or excess <= length // 2:
        return [frames]
    starts = np.linspace(0, excess, -(-min(2, length) * excess // length) + 1).round().astype(int)
    return [frames[start : start + length] for start in starts]


def score_clip(network: Scorer, frames: np.ndarray, length: int) -> np.ndarray:
    """Return the log of the mean probabilities (classes,) over the segments of (frames, features).

    `network` maps (segments, frames, features) to probabilities (segments, classes).
    """
    segments = split_segments(frames, length)
    batch_size = _BATCH_FRAMES // len(segments[0]) + 1
    batches = (np.stack(segments[start : start + batch_size]) for start in range(0, len(segments), batch_size))
    return np.log(np.concatenate([network(batch) for batch in batches]).mean(axis=0) + 1e-6)


def standardize_frames(frames: np.ndarray, arrays: Arrays) -> np.ndarray:
    """Select the member's `columns` if it has any, and apply its `mean` and `deviation`, in float32."""
    selected = frames[..., arrays["columns"]] if "columns" in arrays else frames
    return (selected.astype(np.float32) - arrays["mean"]) / arrays["deviation"]


class NetworkScorer:
    """Scores standardized (frames, features) with a member's ONNX graph."""

    def __init__(self, arrays: Arrays) -> None:
        from sed.onnx_sessions import create_session

        self._session, self._length = create_session(arrays["graph"].tobytes()), int(arrays["length"][0])
        if not 0 <= self._length <= _MAX_SEGMENT_FRAMES:
            raise ValueError(f"the segment length {self._length} is not in [0, {_MAX_SEGMENT_FRAMES}]")

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return score_clip(lambda x: self._session.run(["probabilities"], {"features": x})[0], frames, self._length)

    @property
    def has_activations(self) -> bool:
        """Whether the graph has the output `activations`."""
        return any(output.name == "activations" for output in self._session.get_outputs())

    def compute_activations(self, frames: np.ndarray) -> np.ndarray:
        """Return the (frames, cells) of a recurrent network."""
        return self._session.run(["activations"], {"features": frames[None]})[0][0]


def create_scorer(network: str, arrays: Arrays) -> Scorer:
    """Return a thread-safe function from unstandardized (frames, features) to scores (classes,)."""
    scorer = _ARRAY_SCORERS.get(network, NetworkScorer)(arrays)
    return lambda frames: scorer(standardize_frames(frames, arrays))


def combine_scores(scores: np.ndarray, weights: np.ndarray, *, vote: bool) -> np.ndarray:
    """Combine scores (members, ..., classes) into probabilities (..., classes).

    With `vote`, each member of positive weight has one vote, and the weighted average only breaks ties.
    """
    logits = np.tensordot(weights, scores, 1)
    average = np.exp(logits - logits.max(axis=-1, keepdims=True))
    average /= average.sum(axis=-1, keepdims=True)
    if not vote:
        return average
    votes = scores[weights > 0].argmax(axis=-1)[..., None] == np.arange(scores.shape[-1])
    return (votes.sum(axis=0) + average / 2) / (len(votes) + 0.5)
