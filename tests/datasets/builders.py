"""Writing small data sets for the tests of `sed.datasets`."""

import numpy as np
import soundfile

from sed.datasets.loading import DatasetOptions, load_dataset, survey_dataset

EVENT_HEADER = "filename\tonset\toffset\tevent_label"
RAVEN_HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"


def write_audio(root, *names, rate=16000, **options):
    """Write two seconds for each name, with noise that depends on the name from 0.5 to 1.5 s."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(list(name.encode())).uniform(-0.3, 0.3, rate)
        soundfile.write(root / name, np.pad(noise, rate // 2), rate, **options)


def write_lines(root, name, *lines):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="")


def list_names(directory, count=3):
    return [f"{directory}/{directory.rpartition('/')[2]}_{index}.wav" for index in range(count)]


def write_directories(root, *directories, count=3):
    for directory in directories:
        write_audio(root, *list_names(directory, count))
    return root


def write_event_table(root, directory="audio", label="beep", table="events.tsv"):
    """Write three recordings and a table with one event for each."""
    write_directories(root, directory)
    write_lines(root, table, EVENT_HEADER, *(f"{name}\t0.5\t1\t{label}" for name in list_names(directory)))
    return root


def load(data, task="detection", **options):
    return load_dataset(data, task=task, options=DatasetOptions(**options))


def survey(data, task="detection", **options):
    return survey_dataset(data, task=task, options=DatasetOptions(**options))


def get_recording(dataset, name):
    (recording,) = [recording for recording in dataset.recordings if recording.name == name]
    return recording


def list_events(recording):
    return [(event.onset, event.offset, event.label) for event in recording.events]


def has_note(dataset, *parts):
    return any(all(part in note for part in parts) for note in dataset.notes)
