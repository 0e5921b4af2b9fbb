import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile

from sed import SedError
from sed.outputs import OutputKind, check_output, is_unchanged_output, write_output

FIXTURES = Path(__file__).parent / "fixtures" / "1"
TABLE = OutputKind.EVENT_TABLE


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SEDLAB_CACHE", str(directory := tmp_path_factory.mktemp("cache")))
    return directory


def write_table(path, text="1.0\t2.0\tdog\n", **options):
    with write_output(path, TABLE, **options) as temporary_path:
        temporary_path.write_text(text)


def test_only_unchanged_output_is_replaced(tmp_path):
    write_table(path := tmp_path / "a.txt")
    write_table(path, "3.0\t4.0\tdog\n")
    assert is_unchanged_output(path) and list(tmp_path.iterdir()) == [path]
    path.write_text("3.0\t4.0\tcat\n")
    assert not is_unchanged_output(path)
    with pytest.raises(SedError, match=r"not an unchanged output.*--overwrite"):
        write_table(path, overwrite=False)
    assert path.read_text() == "3.0\t4.0\tcat\n" and list(tmp_path.iterdir()) == [path]
    write_table(path, overwrite=True)
    assert is_unchanged_output(path)


def test_output_is_recognized_in_another_directory_but_not_under_another_name(tmp_path):
    write_table(path := tmp_path / "out" / "a.txt")
    assert is_unchanged_output(Path(shutil.copy(path, tmp_path)))
    assert not is_unchanged_output(Path(shutil.copy(path, tmp_path / "verified.txt")))


def test_edit_during_the_write_survives(tmp_path):
    write_table(path := tmp_path / "a.txt")
    with pytest.raises(SedError, match="not replaced"), write_output(path, TABLE) as temporary_path:
        temporary_path.write_text("new")
        path.write_text("corrected")
    assert path.read_text() == "corrected"


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("not a database" * 100)])
def test_lost_record_protects_existing_files_and_allows_new_ones(tmp_path, cache_directory, damage):
    write_table(tmp_path / "a.txt")
    damage(cache_directory / "outputs.sqlite")
    with pytest.raises(SedError, match="not replaced"):
        check_output(tmp_path / "a.txt", TABLE)
    write_table(tmp_path / "b.txt")
    assert (tmp_path / "b.txt").exists()


def test_empty_file_is_replaced_unless_protected(tmp_path):
    (path := tmp_path / "a.txt").touch()
    with pytest.raises(SedError, match="not replaced"):
        write_table(path, protect_empty=True)
    write_table(path)
    with pytest.raises(SedError, match="holds event table output"):
        check_output(path, OutputKind.TABLE)


@pytest.mark.parametrize("kind", [kind for kind in OutputKind if kind != OutputKind.CLIP])
def test_files_of_other_kinds_are_rejected_even_with_overwrite(tmp_path, kind):
    soundfile.write(tmp_path / "audio", np.zeros(100), 8000, format="WAV")
    h5py.File(tmp_path / "hrirs", "w").close()
    (tmp_path / "link").symlink_to("new.ogg")
    (tmp_path / "labels").write_text("0\t1\tdog\n")
    (tmp_path / "page").write_text("<!DOCTYPE html>")
    for name, source in [("model", "detector.sed"), ("scenes", "scenes.h5"), ("clips", "clips.h5")]:
        shutil.copy(FIXTURES / source, tmp_path / name)
    replaceable = {
        OutputKind.MODEL: ["model"],
        OutputKind.FEATURE_STORE: ["scenes", "clips"],
        OutputKind.REPORT: ["page"],
        OutputKind.ONNX_GRAPH: [],
        OutputKind.PLOT: [],
    }.get(kind, ["labels"])
    for name in [*(path.name for path in tmp_path.iterdir()), "new.WAV"]:
        if name in replaceable:
            check_output(tmp_path / name, kind, overwrite=True)
        else:
            with pytest.raises(SedError, match="choose another path"):
                check_output(tmp_path / name, kind, overwrite=True)
