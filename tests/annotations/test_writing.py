import io
import json

import pytest

from sed import Event
from sed.annotations.writers import WRITERS
from sed.annotations.writing import FileEvents

RECORDING = FileEvents("=a, b.wav", 3.0, 44100, [Event(0.5, 1.25, "=dog", 0.98766), Event(2, 3, "two\twords")])


def write_table(output_format, *recordings):
    WRITERS[output_format].write(file := io.StringIO(), recordings)
    return file.getvalue()


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [
        ("tsv", ["./=a, b.wav\t0.500\t1.250\t'=dog\t0.9877", './=a, b.wav\t2.000\t3.000\t"two\twords"\t1.0000']),
        ("csv", ['"./=a, b.wav",0.500,1.250,\'=dog,0.9877', '"./=a, b.wav",2.000,3.000,two\twords,1.0000']),
        ("audacity", ["0.500\t1.250\t'=dog", "2.000\t3.000\ttwo words"]),
    ],
)
def test_rows_are_escaped(output_format, expected):
    assert write_table(output_format, RECORDING).splitlines()[-2:] == expected


@pytest.mark.parametrize("output_format", WRITERS)
def test_has_header_describes_a_table_without_events(output_format):
    assert bool(write_table(output_format, RECORDING._replace(events=[]))) == WRITERS[output_format].has_header


def test_json_lists_recordings_without_events():
    first, second = json.loads(write_table("json", RECORDING, FileEvents("b.wav", 1.0, 8000, [])))
    assert first["events"][0] == {"onset": 0.5, "offset": 1.25, "label": "=dog", "confidence": 0.9877}
    assert second == {"filename": "b.wav", "seconds": 1.0, "events": []} and json.loads(write_table("json")) == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "0\t8000"),
        ({"rate": 8000}, "0\t4000"),
        ({"rate": 256_000, "frequency_range": (15_000, 120_000)}, "15000\t120000"),
    ],
)
def test_raven_selection_spans_the_frequency_range_up_to_nyquist(changes, expected):
    row = write_table("raven", RECORDING._replace(**changes)).splitlines()[1]
    assert row == f"1\tSpectrogram 1\t1\t0.500\t1.250\t{expected}\t'=dog\t0.9877"
