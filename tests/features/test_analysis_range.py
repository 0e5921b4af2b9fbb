import numpy as np
import pytest
import soundfile
from support import load_detection_dataset

import sed
from sed.features import FrontEnd
from sed.features.analysis_range import choose_time_scale
from sed.tasks.data import resolve_frequency_range


def write_recordings(root, frequency, rate, seconds=0.3):
    """Write faint tones over a hum that has a hundred times their power."""
    rng, time, rows = np.random.default_rng(0), np.arange(rate) / rate, ["filename\tonset\toffset\tevent_label"]
    for index in range(3):
        audio = 0.3 * np.sin(2 * np.pi * 400 * time) + 1e-3 * rng.standard_normal(rate)
        audio += 0.03 * np.sin(2 * np.pi * frequency * time) * (np.abs(time - 0.5) < seconds / 2)
        soundfile.write(root / f"{index}x.wav", audio, rate)
        rows.append(f"{index}x.wav\t{0.5 - seconds / 2}\t{0.5 + seconds / 2}\tcall")
    (root / "events.tsv").write_text("\n".join(rows))
    return load_detection_dataset(root)


@pytest.mark.parametrize(
    ("frequency", "rate", "seconds", "expected_range", "expected_scale"),
    [
        (3000, 48_000, 0.3, (0, 8000), 1),
        (3000, 16_000, 0.1, (0, 8000), 2),
        (10_000, 48_000, 0.3, (4000, 12_000), 1),
        (50_000, 256_000, 0.02, (24_000, 64_000), 4),
    ],
)
def test_the_range_follows_the_labelled_sound(tmp_path, frequency, rate, seconds, expected_range, expected_scale):
    dataset = write_recordings(tmp_path, frequency, rate, seconds)
    assert resolve_frequency_range(dataset, None, 8000, hint="") == expected_range
    assert choose_time_scale(dataset, expected_range) == expected_scale


def test_a_fixed_range_that_misses_the_sound_is_an_error(tmp_path):
    with pytest.raises(sed.SedError, match=r"call \(from 9\d+ Hz\): above the analyzed range"):
        resolve_frequency_range(write_recordings(tmp_path, 10_000, 48_000), (0, 8000), 8000, hint="")


@pytest.mark.parametrize(("low", "high", "time_scale"), [(10, 200, 0.25), (0, 12_000, 2), (20_000, 128_000, 4)])
def test_log_mel_bands_cover_any_range(low, high, time_scale):
    front_end = FrontEnd(name="logmel", frequency_range=(low, high), time_scale=time_scale)
    time, peaks = np.arange(front_end.sample_rate) / front_end.sample_rate, []
    for fraction in (0.2, 0.5, 0.85):
        features = sed.features.extract(
            np.sin(2 * np.pi * (low + fraction * (high - low)) * time), len(time), front_end
        )
        assert len(features) == 100 * time_scale - 1
        peaks.append(features[-1].argmax())
    assert 0 < peaks[0] < peaks[1] < peaks[2] < 63
