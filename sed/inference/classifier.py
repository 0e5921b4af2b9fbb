"""A loaded classifier."""

from dataclasses import dataclass
from itertools import tee

import numpy as np

from sed.audio.reading import AudioInput, DecodeLimit, open_input
from sed.audio.trimming import CLIP_LIMIT, load_trimmed_clip
from sed.errors import SedError
from sed.inference.members import combine_scores, create_scorer
from sed.inference.model_file import ClassifierInfo, ClassifierModel


@dataclass(frozen=True)
class Prediction:
    """The result for one clip.

    Attributes:
        label, confidence: The most probable class and its probability.
        probabilities: Every class's probability, in descending order.
        seconds: The duration of the clip.
    """

    label: str
    confidence: float
    probabilities: dict[str, float]
    seconds: float


class Classifier:
    """Gives a whole clip one label. Immutable and thread-safe."""

    def __init__(self, model: ClassifierModel) -> None:
        self._info = model.info
        members = zip(model.info.members, model.members, strict=True)
        active = [(member, arrays) for member, arrays in members if member.weight]
        try:
            self._scorers = [
                (member.front_end.stored, create_scorer(member.network, arrays)) for member, arrays in active
            ]
            shapes = {scorer(np.zeros((1, front_end.size))).shape for front_end, scorer in self._scorers}
            if shapes != {(len(self.classes),)}:
                raise ValueError
        except ImportError as error:
            raise SedError(f"this classifier needs {error.name}; run `pip install {error.name}`") from None
        except Exception:  # ONNX Runtime's errors share no narrower base class
            raise SedError("the model is damaged: its arrays do not fit its features and classes") from None
        self._encoder_graphs = {
            member.front_end: arrays["encoder"].tobytes() for member, arrays in active if "encoder" in arrays
        }
        self._weights = np.array([member.weight for member, _ in active])

    @property
    def info(self) -> ClassifierInfo:
        """The model's members and provenance."""
        return self._info

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names."""
        return self._info.classes

    def classify(self, audio: AudioInput, rate: int | None = None, *, limit: DecodeLimit = CLIP_LIMIT) -> Prediction:
        """Classify one clip.

        Args:
            audio: A path, the bytes of a file, or an array of (samples,) or (samples, channels).
            rate: The sample rate of an array, in Hz.
            limit: The most audio to decode.

        Raises:
            SedError: If the audio is unreadable, digitally silent, or over `limit`.
        """
        front_ends, sample_count = {front_end for front_end, _ in self._scorers}, 0

        def count_samples(block: np.ndarray) -> np.ndarray:
            nonlocal sample_count
            sample_count += len(block)
            return block

        with open_input(audio, rate, limit) as (source_rate, channels, blocks):
            target_rates = {front_end.rate for front_end in front_ends}
            copies = tee(map(count_samples, blocks), len(target_rates))
            clips = {
                target_rate: load_trimmed_clip(copy, source_rate, channels, target_rate)
                for target_rate, copy in zip(target_rates, copies, strict=True)
            }
            # Rounded to float16, as in the feature store that the members were trained on.
            features = {
                f: f.extract(clips[f.rate], self._encoder_graphs.get(f, b"")).astype(np.float16) for f in front_ends
            }
        scores = np.array([scorer(features[front_end]) for front_end, scorer in self._scorers])
        probabilities = combine_scores(scores, self._weights, vote=self._info.vote)
        ranked = {self.classes[i]: float(probabilities[i]) for i in np.argsort(-probabilities, kind="stable")}
        return Prediction(*next(iter(ranked.items())), ranked, sample_count / source_rate)
