import pytest
import typer

from sed import SedError
from sed.api.checking import check
from sed.cli import checking as command
from sed.training.recipes import load_recipe
from tests.datasets.builders import (
    RAVEN_HEADER,
    list_names,
    load,
    write_audio,
    write_directories,
    write_event_table,
    write_lines,
)


def run_check(capsys, data, **options):
    with pytest.raises(typer.Exit) as stop:
        command.check(data, **options)
    return stop.value.exit_code, *capsys.readouterr()


def test_the_class_table_starts_with_name_and_file_count(tmp_path, capsys):
    status, output, _ = run_check(capsys, write_directories(write_event_table(tmp_path), "general", count=4))
    rows = [line.split()[:3] for line in output.splitlines()]
    assert status == 0 and ["beep", "3", "3"] in rows and ["general", "4", "0"] in rows
    assert "Read events.tsv (event table, labels in column 'event_label')." in output and "No problems." in output


def test_every_table_is_named(tmp_path, capsys):
    for index in range(8):
        write_audio(tmp_path, f"{index}.wav")
        row = "1\tSpectrogram 1\t1\t0.5\t1\t0\t900\ttrill"
        write_lines(tmp_path, f"{index}.Table.1.selections.txt", f"{RAVEN_HEADER}\tCall type", row)
    status, output, _ = run_check(capsys, tmp_path, label_column="Call type")
    assert status == 0 and "'Call type'" in output and all(f"{index}.Table.1" in output for index in range(8))


def test_check_lists_the_problems_that_loading_raises(tmp_path, capsys):
    write_directories(tmp_path, "bell", count=4)
    write_lines(tmp_path, "bell/bell_0.wav.txt", "0.1 0.2", "0.9 0.4")
    write_lines(tmp_path, "bell/bell_1.wav.txt", "0.1 99")
    write_lines(tmp_path, "bell/bell_2.wav", "not audio")
    write_lines(tmp_path, "fold1.flist", *list_names("bell", 5))
    status, output, errors = run_check(capsys, tmp_path)
    assert status == 1 and "4 problems." in output
    for location in ("bell_0.wav.txt, line 2", "bell_1.wav.txt, line 1", "fold1.flist, line 5", "bell_2.wav: "):
        assert location in errors
    with pytest.raises(SedError) as error:
        load(tmp_path)
    assert str(error.value).splitlines() == check(tmp_path).problems


def test_a_classifiers_recipe_reports_its_folds(tmp_path):
    result = check(write_directories(tmp_path, "bus", "general"), recipe="gmm")
    assert {item.name: item.fold_file_counts for item in result.classes} == {
        label: {1: 1, 2: 1, 3: 1} for label in ("bus", "general")
    }
    assert not result.problems and "6 clips, 2 classes" in result.format_lines()[0]
    assert len(check(tmp_path, recipe=load_recipe("gmm", {"features": "bimfcc"})).problems) == 6
