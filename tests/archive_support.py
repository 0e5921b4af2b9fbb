"""A small encoder and a synthetic archive, for the tests of `embed`, `find` and `review`."""

import numpy as np
import onnx
import soundfile
from onnx import numpy_helper, parser

RATE = 16000
CALL_SECONDS = 0.6
CALL_TIMES, DECOY_TIMES = (2.2, 9.7, 16.1), (5.6, 13.0)
_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
encoder (float[batch, samples] audio) => (float[batch, frames, 32] embeddings) <int64[1] axis = {1}, float one = {1}> {
    channels = Unsqueeze(audio, axis)
    bands = Conv<strides = [32]>(channels, filters)
    magnitudes = Abs(bands)
    means = AveragePool<kernel_shape = [10], strides = [10]>(magnitudes)
    shifted = Add(means, one)
    levels = Log(shifted)
    embeddings = Transpose<perm = [0, 2, 1]>(levels)
}
"""


def write_encoder(path):
    """Write an ONNX encoder that is a bank of 32 band-pass filters."""
    filters = np.cos(np.outer(np.linspace(0.05, 3, 32), np.arange(96))) * np.hanning(96)
    model = parser.parse_model(_GRAPH)
    model.graph.initializer.append(numpy_helper.from_array(filters[:, None].astype(np.float32), "filters"))
    onnx.save(model, path)
    return str(path)


def synthesize_call(frequency, rate=RATE):
    """Return a tone with vibrato and one overtone."""
    times = np.arange(round(CALL_SECONDS * rate)) / rate
    phase = 2 * np.pi * frequency * times + 18 * np.sin(50 * times)
    return 0.2 * (np.sin(phase) + 0.3 * np.sin(2 * phase)) * np.hanning(len(times)) ** 0.5


def write_archive(directory, file_count=4):
    """Write recordings of 20 s, with calls near 2 kHz at `CALL_TIMES` and decoys near 700 Hz at `DECOY_TIMES`."""
    directory.mkdir(parents=True, exist_ok=True)
    for index in range(file_count):
        rng = np.random.default_rng(index)
        audio = rng.normal(0, 0.02, 20 * RATE)
        for times, frequency in ((CALL_TIMES, 2000), (DECOY_TIMES, 700)):
            for onset in times:
                call = synthesize_call(frequency * rng.uniform(0.98, 1.02))
                audio[round(onset * RATE) :][: len(call)] += call
        soundfile.write(directory / f"night{index}.wav", audio, RATE)
    return directory


def write_example(path, frequency=2000, rate=RATE):
    soundfile.write(path, synthesize_call(frequency, rate), rate)
    return path


def contains_call(onset, offset, times=CALL_TIMES):
    return any(onset < time + CALL_SECONDS / 2 < offset for time in times)
