"""Running a model's graph with ONNX Runtime."""

import numpy as np

from sed.onnx_sessions import create_session

# Keys of the graph's metadata. Only a network with look-ahead has them.
DELAY_KEY, STRIDE_KEY = "delay_steps", "stride"


class OnnxNetwork:
    """A detector's graph. The caller holds the state, so threads can share one instance.

    Attributes:
        features, classes: The numbers of input features and of classes.
        delay_steps: The look-ahead. `run` returns each step that many steps late, and `flush` returns the last ones.
    """

    def __init__(self, graph: bytes) -> None:
        self._session = create_session(graph)
        self.features, self.classes = self._session.get_inputs()[0].shape[-1], self._session.get_outputs()[0].shape[-1]
        self._state_shapes = {value.name: value.shape for value in self._session.get_inputs()[1:]}
        self._output_names = ["scores", *(f"next_{name}" for name in self._state_shapes)]
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.delay_steps, self._stride = int(metadata.get(DELAY_KEY, 0)), int(metadata.get(STRIDE_KEY, 1))

    def create_state(self) -> dict[str, np.ndarray]:
        """Return the state in which a recording starts."""
        state: dict[str, np.ndarray] = {name: np.zeros(shape, np.float32) for name, shape in self._state_shapes.items()}
        if self.delay_steps:
            state["steps_to_skip"] = np.array([self.delay_steps], np.int64)
            state["last_frame"] = np.zeros((1, self.features), np.float32)
        return state

    def run(self, features: np.ndarray, state: dict[str, np.ndarray]) -> np.ndarray:
        """Return the scores (steps, classes) of float32 (steps * stride, features), and update `state`."""
        inputs = {name: state[name] for name in self._state_shapes}
        scores, *next_state = self._session.run(self._output_names, {"features": features, **inputs})
        state.update(zip(self._state_shapes, next_state, strict=True))
        if self.delay_steps:
            skipped = min(len(scores), int(state["steps_to_skip"][0]))
            state.update(steps_to_skip=state["steps_to_skip"] - skipped, last_frame=features[-1:].copy())
            return scores[skipped:]
        return scores

    def flush(self, state: dict[str, np.ndarray]) -> np.ndarray:
        """Return the scores (steps, classes) that look-ahead has held back, by repeating the last frame."""
        if not self.delay_steps:
            return np.zeros((0, self.classes), np.float32)
        return self.run(np.repeat(state["last_frame"], self.delay_steps * self._stride, axis=0), state)

    def score_recording(self, features: np.ndarray) -> np.ndarray:
        """Return the scores (steps, classes) of a whole recording's float32 (steps * stride, features)."""
        state = self.create_state()
        return np.concatenate([self.run(features, state), self.flush(state)])
