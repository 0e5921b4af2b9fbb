import pytest

from sed.annotations.names import FileNameIndex, get_recording_name
from sed.errors import SedError

INDEX = FileNameIndex(["site1/rec.wav", "site2/rec.wav", "audio/Tür.flac", "both.wav", "both.flac", "site1/both.wav"])


@pytest.mark.parametrize(
    ("given", "near", "expected"),
    [
        ("site1/rec.wav", "", "site1/rec.wav"),
        ("C:/data/site2/rec.WAV", "", "site2/rec.wav"),
        ("rec.wav", "site2", "site2/rec.wav"),
        ("tu\u0308r", "", "audio/Tür.flac"),
        ("./both.flac", "", "both.flac"),
        ("both.wav", "site1", "site1/both.wav"),
        ("site3/rec.wav", "", None),
        ("missing.wav", "", None),
    ],
)
def test_find(given, near, expected):
    assert INDEX.find(given, "line 2", near=near) == expected


@pytest.mark.parametrize(
    ("given", "names"), [("rec.wav", "site1/rec.wav, site2/rec.wav"), ("both", "both.wav, both.flac")]
)
def test_ambiguous_name_lists_the_candidates(given, names):
    with pytest.raises(SedError, match=f"line 2: {given} .*{names}"):
        INDEX.find(given, "line 2")


@pytest.mark.parametrize(
    "suffix",
    [".txt", ".ann", ".Table.1.selections.txt", "_labels.csv", ".BirdNET.selection.table.txt", ".BirdNET.results.csv"],
)
def test_get_recording_name(suffix):
    assert get_recording_name(f"night.1{suffix}") == "night.1"
