"""Search by example, review rounds with a simulated reviewer, and speed on large archives.

python benchmarks/archive.py search|rounds|speed DIRECTORY

DIRECTORY receives the generated audio. The index is in sedlab's cache; `speed` has its own cache in DIRECTORY.
"""

import os
import resource
import shutil
import sys
import time
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
from common import DATA, print_title, time_program

from sed.annotations.reading import read_table
from sed.annotations.text import read_records
from sed.api.audio_inputs import ErrorLog
from sed.api.embedding import DEFAULT_ENCODER, list_recordings, open_index, update_index
from sed.api.finding import find
from sed.api.reviewing import open_review
from sed.archive import index as index_module
from sed.archive.ranking import THRESHOLD, compute_scores
from sed.audio.activity import compute_active_power
from sed.datasets.verdicts import Verdict, get_table_filename
from sed.features.background import BackgroundModel, read_background
from sed.networks.ridge import fit_gate, normalize_rows
from sed.review.candidates import Candidate
from sed.review.reranking import fit_rankers, rank_archive
from sed.review.session import ReviewSession

RATE = 16_000
# No constant was tuned on these sounds or species. The species are those with the most events in train/.
SAME_SOURCE_SOUNDS = ("Handsaw", "WolfHowl", "BirdChirping", "Squirrel", "WaterDrops")
SAME_CLASS_SOUNDS = ("Frog", "Gunshot", "Whistling")
SPECIES = ("Sylmel", "Sylcan", "Sylund", "Parmaj", "Parcae")
ROUND_COUNT, ROUND_SIZE, EXAMPLE_COUNT = 5, 20, 3


def open_archive(audio):
    recordings = list(list_recordings(audio, ErrorLog()))
    index = open_index(recordings, DEFAULT_ENCODER, None)
    return index, update_index(index, recordings, ErrorLog())[0]


def read_mono(path):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    assert rate == RATE
    return samples[:, 0]


def cut_loudest(samples, length=2 * RATE):
    energy = np.cumsum(np.square(samples, dtype=float))
    start = int(np.argmax(energy[length:] - energy[:-length])) if len(samples) > length else 0
    return samples[start : start + length]


def measure_search(directory, takes_by_sound):
    """Hide 12 of each sound's 13 takes 10 dB above the ambiences, and search for the first take."""
    rng, truth = np.random.default_rng(0), defaultdict(list)
    ambiences = {path.stem: read_mono(path) for path in sorted(DATA.glob("ambience/*/*.ogg"))}
    slots = [(name, start) for name, audio in ambiences.items() for start in range(1, len(audio) // RATE - 3, 6)]
    slots = [slots[position] for position in rng.permutation(len(slots))]
    (directory / "archive").mkdir(parents=True, exist_ok=True)
    for sound, takes in takes_by_sound.items():
        soundfile.write(directory / f"{sound}.wav", takes[0], RATE)
        for take in takes[1:]:
            name, start = slots.pop()
            background = ambiences[name][start * RATE :][: len(take)]
            background += take * np.sqrt(10 * np.mean(np.square(background)) / compute_active_power(take, RATE))
            truth[sound].append((name, start, start + len(take) / RATE))
    for name, audio in ambiences.items():
        if not (path := directory / "archive" / f"{name}.wav").exists():
            soundfile.write(path, audio / np.abs(audio).max(), RATE)
    print(f"{sum(map(len, ambiences.values())) / RATE / 60:.0f} minutes of ambience")
    for sound, spans in truth.items():
        matches = find(directory / "archive", like=directory / f"{sound}.wav", top=20).matches
        found_count = sum(
            any(Path(m.filename).stem == name and m.onset < offset and onset < m.offset for m in matches)
            for name, onset, offset in spans
        )
        print(f"{sound}: {found_count} of {len(spans)} takes among the top 20", flush=True)


def read_events(split):
    events = defaultdict(list)
    for row in read_table(DATA / "nips4b" / split / "events.tsv").rows:
        if row.event:
            events[row.event.label, row.file].append(row.event)
    return events


def mark_windows(entry, events):
    onsets = np.arange(entry.window_count) * index_module.HOP_SECONDS
    return np.array([any(e.onset < onset + 1 and onset < e.offset for e in events) for onset in onsets])


def compute_f1(is_detected, is_active):
    return 2 * np.sum(is_detected & is_active) / max(1, is_detected.sum() + is_active.sum())


def judge(candidate, events):
    """Accept a candidate that overlaps an event of its class. Its bounds are not adjusted."""
    truth = events[candidate.label, Path(candidate.filename).name]
    is_correct = any(event.onset < candidate.offset and candidate.onset < event.offset for event in truth)
    decision = "accepted" if is_correct else "rejected"
    return Verdict(
        candidate.filename, candidate.onset, candidate.offset, candidate.label, decision, candidate.identifier
    )


def simulate_review(data, index, entries, events, species, example, orders):
    """Run `find`, then one round for each of `orders`, and return the verdicts."""
    shutil.rmtree(data, ignore_errors=True)
    matches = find([entry.recording for entry in entries], like=example).matches
    session = ReviewSession(
        data,
        [
            Candidate(get_table_filename(Path(m.filename), data), m.onset, m.offset, species, m.similarity)
            for m in matches
        ],
    )
    for round_index, order in enumerate(orders):
        if round_index:
            session.start_round(rank_archive(index, entries, session.get_verdicts(), data), THRESHOLD)
        for candidate in session.list_pending(order, spread=True)[:ROUND_SIZE]:
            session.save_verdicts(candidate, [judge(candidate, events)], [])
    return session.get_verdicts()


def choose_example(entries, events, species, example_index):
    """Return the second around the longest event in the first, middle or last recording of a species."""
    entries = [entry for entry in entries if events[species, entry.recording.name]]
    entry = entries[example_index * (len(entries) - 1) // (EXAMPLE_COUNT - 1)]
    event = max(events[species, entry.recording.name], key=lambda event: event.offset - event.onset)
    onset = max(0, min((event.onset + event.offset - 1) / 2, entry.duration - 1))
    return entry.recording, round(onset, 3), round(min(onset + 1, entry.duration), 3)


def draw_random_verdicts(data, entries, events, species, seed):
    windows = index_module.sample_windows(entries, ROUND_COUNT * ROUND_SIZE, np.random.default_rng(seed))
    names = [get_table_filename(entry.recording, data) for entry, _ in windows]
    onsets = [window * index_module.HOP_SECONDS for _, window in windows]
    return [judge(Candidate(name, t, t + 1, species, 0), events) for name, t in zip(names, onsets, strict=True)]


def score_reference(index, entries, test_entries, events):
    """Return each species' decisions on the test's segments, by the gate of `transfer` fitted to all labels.

    Its thresholds maximize F1 in a three-fold cross-validation on train/.
    """
    background = BackgroundModel.deserialize(read_background("auto", index.embedder.front_end.encoder))
    background = BackgroundModel(index.embedder.normalize(background.means), background.groups, background.group_names)
    vectors, test_vectors = (
        [index.read_vectors(entry, range(entry.window_count)) for entry in part] for part in (entries, test_entries)
    )
    folds = np.concatenate([np.full(len(rows), position % 3) for position, rows in enumerate(vectors)])
    targets = np.column_stack(
        [np.concatenate([mark_windows(e, events[species, e.recording.name]) for e in entries]) for species in SPECIES]
    )
    vectors, held_out = np.vstack(vectors), np.zeros(targets.shape)

    def predict(is_training, rows):
        gate = fit_gate(vectors[is_training], targets[is_training].astype(np.float32), background, 0.5)
        return normalize_rows((rows - gate.center) / gate.scale) @ gate.weight.T + gate.bias

    for fold in range(3):
        held_out[folds == fold] = predict(folds != fold, vectors[folds == fold])
    scores, decisions = predict(folds >= 0, np.vstack([rows[::2] for rows in test_vectors])), {}
    for column, species in enumerate(SPECIES):
        levels = np.linspace(0.05, 0.8, 31)
        level = max(levels, key=lambda level: compute_f1(held_out[:, column] > level, targets[:, column]))
        decisions[species] = scores[:, column] > level
    return decisions


def measure_rounds(directory):
    """Every other window is one segment of 1 s. The random verdicts are joined by the example."""
    (index, entries), (_, test_entries) = (open_archive(DATA / "nips4b" / split) for split in ("train", "test"))
    events, test_events, totals = read_events("train"), read_events("test"), Counter()
    reference = score_reference(index, entries, test_entries, events)
    for species, example_index in product(SPECIES, range(EXAMPLE_COUNT)):
        data = directory / f"{species}-{example_index}"
        path, onset, offset = choose_example(entries, events, species, example_index)
        truth = np.concatenate([mark_windows(e, test_events[species, e.recording.name])[::2] for e in test_entries])

        def evaluate(verdicts, data=data, truth=truth):
            rankers = list(fit_rankers(index, entries, verdicts, data).values())
            scores = np.concatenate([compute_scores(index, entry, rankers)[::2, 0] for entry in test_entries])
            return compute_f1(scores > THRESHOLD, truth)

        example = f"{path}@{onset:.3f}-{offset:.3f}"
        verdicts = simulate_review(data, index, entries, events, species, example, ["score"] * ROUND_COUNT)
        first = Verdict(get_table_filename(path, data), onset, offset, species, "accepted")
        random_verdicts = draw_random_verdicts(data, entries, events, species, example_index)
        results = {
            "reviewed": evaluate(verdicts),
            "random": evaluate([first, *random_verdicts]),
            "fully labelled": compute_f1(reference[species], truth),
        }
        totals.update({name: value / len(SPECIES) / EXAMPLE_COUNT for name, value in results.items()})
        accepted_count = sum(verdict.decision == "accepted" for verdict in verdicts)
        print(species, f"{accepted_count} accepted;", *(f"{name} {value:.3f}" for name, value in results.items()))
    print("Mean segment F1:", *(f"{name} {value:.3f}" for name, value in totals.items()))


def tile_archive(directory, hours):
    """Create files of an hour that are hard links to one, with entries that repeat the rows of nips4b's index."""
    source_index, source_entries = open_archive(DATA / "nips4b" / "train")
    header, row_dtype = index_module._HEADER, source_index.embedder.row_dtype
    rows = np.concatenate([np.fromfile(entry.path, row_dtype, offset=header.size) for entry in source_entries])
    (archive := directory / "archive").mkdir(parents=True)
    audio = np.concatenate([soundfile.read(entry.recording, dtype="int16")[0] for entry in source_entries[:20]])
    soundfile.write(directory / "hour.wav", np.resize(audio, 3600 * 44_100), 44_100)
    for hour in range(hours):
        (archive / f"{hour:03}.wav").hardlink_to(directory / "hour.wav")
    os.environ["SEDLAB_CACHE"], cache = str(directory / "cache"), source_index.directory.parents[1]
    (directory / "cache").mkdir()
    for path in cache.glob("encoder-*"):
        shutil.copy(path, directory / "cache")
    index = index_module.EmbeddingIndex(source_index.embedder)
    for hour, path in enumerate(sorted(archive.iterdir())):
        tiled = np.resize(np.roll(rows, 37 * hour), 7199)
        index.write_entry(path, header.pack(index_module._get_version(path), 3600, len(tiled)) + tiled.tobytes())
    return source_entries[0].recording


def measure_speed(directory):
    example, paths = tile_archive(directory, 100), sorted((directory / "archive").iterdir())
    for hours in (10, 100):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        result = time_program(
            directory, sys.executable, "-m", "sed", "find", *paths[:hours], "--like", f"{example}@0.5-1.5"
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(f"{hours} h: find {result.seconds:.1f} s, CPU {cpu_seconds:.1f} s, {result.megabytes:.0f} MB")
        started, cpu_started = time.perf_counter(), time.process_time()
        index, entries = open_archive(paths[:hours])
        decisions = ["accepted", "rejected"] * 50
        verdicts = [Verdict("archive/000.wav", 9 * i, 9 * i + 1, "bird", value) for i, value in enumerate(decisions)]
        rank_archive(index, entries, verdicts, directory)
        print(f"  ranking {time.perf_counter() - started:.1f} s, CPU {time.process_time() - cpu_started:.1f} s")
        print(f"  index {sum(entry.path.stat().st_size for entry in entries) / hours / 1e6:.1f} MB an hour")
    (directory / "found.tsv").write_text(result.output)
    measure_page(directory)


def measure_page(directory):
    """Time from a key press until the next spectrogram is loaded, for a reviewer who takes a second for each."""
    from playwright.sync_api import sync_playwright

    press_key = """() => new Promise((resolve) => {
        const started = performance.now();
        document.getElementById("image").addEventListener("load", () => resolve(performance.now() - started));
        document.dispatchEvent(new KeyboardEvent("keydown", { key: "r" }));
    })"""
    review = open_review(directory / "found.tsv", data=directory / "data", label="bird")
    with review as address, sync_playwright() as playwright:
        arguments = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments).new_page()
        page.goto(address)
        page.wait_for_selector("#image")
        milliseconds = []
        for _ in range(20):
            time.sleep(1)
            milliseconds.append(page.evaluate(press_key))
    print(f"Next candidate: median {np.median(milliseconds):.0f} ms, at most {max(milliseconds):.0f} ms")


def load_takes():
    """Return 13 takes of 2 s for each sound: from its class's largest source recording, or from 13 different ones."""
    sources, takes = defaultdict(lambda: defaultdict(list)), {}
    for _, row in read_records(DATA / "fsc22" / "sources.csv", ["file", "recording"]):
        sources[row["file"].partition("/")[0]][row["recording"]].append(DATA / "fsc22" / row["file"])
    for sound in SAME_SOURCE_SOUNDS:
        clips = map(read_mono, max(sources[sound].values(), key=len))
        halves = [cut_loudest(half) for clip in clips for half in np.array_split(clip, 2)]
        takes[f"{sound}, one source"] = sorted(halves, key=np.var, reverse=True)[:13]
    for sound in SAME_CLASS_SOUNDS:
        takes[f"{sound}, 13 sources"] = [cut_loudest(read_mono(paths[0])) for paths in sources[sound].values()][:13]
    return takes


if __name__ == "__main__":
    command, output_directory = sys.argv[1], Path(sys.argv[2]).resolve()
    print_title(command)
    if command == "search":
        measure_search(output_directory, load_takes())
    else:
        {"rounds": measure_rounds, "speed": measure_speed}[command](output_directory)
