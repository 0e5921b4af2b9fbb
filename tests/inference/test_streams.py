import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from support import SEDLAB, compute_event_overlap, sedlab

import sed
from sed.inference.decoder import EventDecoder
from sed.inference.model_file import EventRule, StepClock
from sed.inference.stream_state import restore_stream_state, serialize_stream_state

RATES = st.sampled_from([8000, 11025, 16000, 22050, 32000, 44100, 48000, 96000, 192000])
FRACTIONS = st.lists(st.floats(0, 1), max_size=25).map(sorted)


def to_spans(events):
    return sorted((event.onset, event.offset, event.label) for event in events)


def to_pcm(samples):
    return np.round(samples * 32767).astype("<i2")


@given(RATES, FRACTIONS, st.sampled_from([1, 2]), st.booleans(), st.booleans())
def test_events_are_independent_of_chunking_at_any_rate(
    detector, street, trained, rate, fractions, channels, serialize_state, use_trained
):
    detector = sed.load(trained / "own.sed").with_rules(threshold=0.5) if use_trained else detector
    audio = soxr.resample(street[: 16000 * 6 + 37], 16000, rate)[:, None] * np.float32([1, 0.5][:channels])
    stream, events, onsets, scores = detector.stream(rate, channels), [], [], []
    for chunk in [*np.split(audio, [int(fraction * len(audio)) for fraction in fractions]), None]:
        events += stream.flush() if chunk is None else stream.push(chunk)
        onsets += stream.onsets
        scores.append(stream.scores)
        if serialize_state:
            state, stream = serialize_stream_state(stream, "model"), detector.stream(rate, channels)
            restore_stream_state(stream, state, "model")
    assert events and to_spans(events) == to_spans(detector.detect(audio, rate))
    assert sorted(onset[:2] for onset in onsets) == sorted((event.onset, event.label) for event in events)
    np.testing.assert_allclose(
        np.concatenate(scores), detector.scores(audio, rate).values, atol=1e-3 if use_trained else 2e-4
    )


def test_single_samples_from_a_reused_buffer(detector, street):
    audio = soxr.resample(street[:24000], 16000, 8000)
    stream, buffer, events = detector.stream(8000), np.zeros(1, np.float32), []
    for buffer[0] in audio:
        events += stream.push(buffer)
    assert to_spans(events + stream.flush()) == to_spans(detector.detect(audio, 8000)) != []


def decode_reference(scores, threshold, release, gap, min_length):
    """Apply the event rule one step at a time."""
    spans, first, last = [], None, None
    for step, score in enumerate([*scores, *[0] * (gap + 2)]):
        if first is not None and step - last > gap + 1:
            spans += [(first, last)] * (last - first + 1 >= min_length and max(scores[first : last + 1]) >= threshold)
            first = None
        if score >= release:
            first, last = step if first is None else first, step
    return spans


@given(st.lists(st.sampled_from([0.1, 0.6, 0.8, 0.9]), max_size=60), FRACTIONS, st.integers(0, 4), st.integers(0, 4))
def test_decoder_matches_reference(scores, fractions, gap, min_length):
    decoder = EventDecoder(
        ["a"],
        [EventRule(threshold=0.75, release=0.5, min_gap=gap / 100, min_length=min_length / 100)],
        StepClock(1, 100),
    )
    chunks = np.split(np.float32([*scores, 0])[:, None], [int(fraction * len(scores)) for fraction in fractions])
    events = [event for chunk in chunks for event in decoder.push(chunk)[1]] + decoder.push(chunks[0][:0], end=9)[1]
    expected = decode_reference(scores, 0.75, 0.5, gap, min_length)
    assert [(round(event.onset * 100) - 1, round(event.offset * 100) - 2) for event in events] == expected
    assert [event.confidence for event in events] == pytest.approx([max(scores[a : b + 1]) for a, b in expected])


def test_concurrent_streams_are_independent(detector, street):
    def stream_audio(audio):
        stream = detector.stream(16000)
        return to_spans(
            [event for chunk in np.array_split(audio, 200) for event in stream.push(chunk)] + stream.flush()
        )

    recordings = [np.roll(street, 16000 * shift) for shift in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(stream_audio, recordings)) == [
            to_spans(detector.detect(audio, 16000)) for audio in recordings
        ]


def test_events_do_not_drift_over_two_hours(detector, street):
    stream, minute, minutes = detector.stream(16000), np.tile(street, 5), []
    for index in range(120):
        minutes.append([event.shift_times(-60 * index) for event in stream.push(minute)])
    assert compute_event_overlap(minutes[0], minutes[-1], 59) > 0.85


def test_onset_is_reported_early_and_flush_closes_the_event(detector, street):
    stream = detector.stream(16000)
    for chunk in np.split(street[16000 * 4 : 16000 * 8], 200):
        assert not stream.push(chunk)
        if stream.onsets:
            break
    onset = stream.onsets[0]
    assert stream.seconds - onset.onset < 1
    assert (onset.onset, stream.seconds, onset.label) in to_spans(stream.flush())
    with pytest.raises(sed.SedError, match="has ended"):
        stream.push(chunk)


def test_rejected_chunk_leaves_state_unchanged(detector, street):
    stream = detector.stream(16000)
    events = stream.push(street[:16000])
    for chunk, cause in [([0, np.nan], r"NaN sample at 1\.000 s"), (np.zeros((9, 2)), "takes"), (["a"], "numbers")]:
        with pytest.raises(sed.SedError, match=cause):
            stream.push(chunk)
    assert to_spans(events + stream.push(street[16000:]) + stream.flush()) == to_spans(detector.detect(street, 16000))


def test_invalid_state_is_rejected(detector, street):
    stream = detector.stream(44100)
    stream.push(street[:5000])
    valid_state = serialize_stream_state(stream, "model")
    stream.state["network"]["h0"] = np.zeros((1, 1, 3), np.float32)
    cases = [
        (valid_state[:-8], 44100),
        ("?", 44100),
        (valid_state, 48000),
        (serialize_stream_state(stream, "model"), 44100),
        (serialize_stream_state(detector.stream(44100), "other"), 44100),
    ]
    for state, rate in cases:
        with pytest.raises(sed.SedError, match="the state is damaged"):
            restore_stream_state(detector.stream(rate), state, "model")


def test_stream_command_matches_detect(detector, street):
    audio = to_pcm(soxr.resample(street, 16000, 48000)[:, None] * [1, 0.5])
    result = sedlab("stream", "--rate", 48000, "--channels", 2, stdin=audio.tobytes() + b"\0")
    records = [json.loads(line) for line in result.stdout.splitlines()]
    events = sorted((r["onset"], r["offset"], r["label"]) for r in records if r["type"] == "event")
    assert events == to_spans(detector.detect(audio, 48000)) and len(records) == 2 * len(events) > 0


@pytest.mark.timeout(60)
def test_stream_command_reports_live_and_closes_events_on_sigint(street):
    command = [*SEDLAB, "stream", "--rate", "16000", "--channels", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process, ExitStack() as stack:
        stack.callback(process.kill)  # after a timeout
        process.stdin.write(to_pcm(street[16000 * 4 : 16000 * 6]).tobytes())
        process.stdin.flush()
        first = json.loads(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        rest = [json.loads(line) for line in process.stdout]
    assert first["type"] == "onset"
    assert any((record["type"], record["onset"]) == ("event", first["onset"]) for record in rest)
