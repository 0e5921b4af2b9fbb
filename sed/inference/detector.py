"""A loaded detector."""

import copy
import os
import zlib
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sed.annotations.events import Event
from sed.audio.reading import NO_LIMIT, AudioInput, DecodeLimit, open_input
from sed.errors import SedError
from sed.features.extractors import create_extractor, get_delay_frames
from sed.inference.model_file import DetectorInfo, DetectorModel, EventRule
from sed.inference.rules import PerClass, override_rules
from sed.inference.runtime import OnnxNetwork
from sed.inference.stream import Stream
from sed.outputs import OutputKind, check_output


@dataclass(frozen=True)
class Scores:
    """`values` is (steps, classes), from 0 to 1 with the balanced point at 0.5. `times` is when each step ends."""

    values: np.ndarray
    times: np.ndarray
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Analysis:
    """The events of a recording, its duration, sample rate and channel count, and its scores if they were kept."""

    events: list[Event]
    seconds: float
    rate: int
    channels: int
    scores: Scores | None


class Detector:
    """Finds events in recordings and streams. Immutable and thread-safe.

    Its methods take `audio` as a path, the bytes of a file, or an array of (samples,) or (samples, channels) with its
    `rate` in Hz. `channel` selects one channel, counted from 1; by default all are used. Invalid audio raises
    `SedError`.
    """

    def __init__(self, model: DetectorModel) -> None:
        self._model, self._rules, self._network = model, model.info.rules, OnnxNetwork(model.graph)
        if (self._network.features, self._network.classes) != (model.info.front_end.size, len(model.info.classes)):
            raise SedError("the model is damaged: its network does not fit its features and classes")
        if model.info.front_end.encoder:
            create_extractor(model.info.front_end, 1, model.encoder_graph)  # fails now if the encoder is damaged
        self._graph_checksum = zlib.crc32(model.graph)

    @property
    def fingerprint(self) -> str:
        """A checksum of the network."""
        return f"{self._graph_checksum:08x}"

    @property
    def info(self) -> DetectorInfo:
        """The stored front end, architecture, rules and provenance."""
        return self._model.info

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names."""
        return self.info.classes

    @property
    def rules(self) -> dict[str, EventRule]:
        """The event rule of each class."""
        return dict(zip(self.classes, self._rules, strict=True))

    @property
    def delay(self) -> float:
        """The longest time in seconds from the end of a step until a stream has its score."""
        front_end = self.info.front_end
        return get_delay_frames(front_end) / front_end.frame_rate + self._network.delay_steps / self.info.clock.rate

    @property
    def model(self) -> DetectorModel:
        """The content of the model file, with this detector's rules."""
        return replace(self._model, info=self.info.replace(rules=self._rules))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file with this detector's rules. Raises `SedError` if `path` is a file of another kind."""
        check_output(Path(path), OutputKind.MODEL)
        self.model.save(Path(path))

    def with_rules(
        self,
        *,
        threshold: PerClass = None,
        release: PerClass = None,
        min_length: PerClass = None,
        min_gap: PerClass = None,
    ) -> Detector:
        """Return a detector with other event rules, each one number for all classes or a mapping from some classes.

        A new threshold also moves the release level, so that the ratio of their odds stays the same.
        """
        other = copy.copy(self)
        overrides = {"threshold": threshold, "release": release, "min_length": min_length, "min_gap": min_gap}
        other._rules = override_rules(self.rules, overrides)
        return other

    def detect(self, audio: AudioInput, rate: int | None = None, *, channel: int | None = None) -> list[Event]:
        """Return the events in a recording, ordered by onset."""
        return self.analyze(audio, rate, channel=channel).events

    def scores(self, audio: AudioInput, rate: int | None = None, *, channel: int | None = None) -> Scores:
        """Return every class's score at every step of a recording."""
        scores = self.analyze(audio, rate, channel=channel, keep_scores=True).scores
        assert scores is not None
        return scores

    def stream(self, rate: int, channels: int = 1, *, channel: int | None = None) -> Stream:
        """Start a stream of audio at `rate` Hz with `channels` channels."""
        if not self.info.front_end.causal:
            raise SedError(
                "this model cannot stream: its `thesis` features read ahead to the end of the recording. "
                "Use it on files, or train one with `--features auditory`"
            )
        return Stream(self._model, self._network, self._rules, rate, channels, channel)

    def analyze(
        self,
        audio: AudioInput,
        rate: int | None = None,
        *,
        channel: int | None = None,
        keep_scores: bool = False,
        limit: DecodeLimit = NO_LIMIT,
    ) -> Analysis:
        """Return the events and the duration in one pass. Without `keep_scores`, memory use is constant."""
        events, score_blocks = [], []
        with open_input(audio, rate, limit) as (rate, channels, blocks):
            stream = Stream(self._model, self._network, self._rules, rate, channels, channel)
            with closing(stream.push_all(blocks)) as results:
                for ended in results:
                    events += ended
                    score_blocks += [stream.scores] * keep_scores
        scores = None
        if keep_scores:
            values = np.concatenate(score_blocks)
            times = np.minimum(self.info.clock.get_end_time(np.arange(len(values))), stream.seconds)
            scores = Scores(values, times, self.classes)
        return Analysis(sorted(events), stream.seconds, rate, channels, scores)
