import shutil

import numpy as np
import pytest
import soundfile
from archive_support import DECOY_TIMES, RATE, contains_call, write_archive, write_encoder, write_example

from sed.api.embedding import embed, open_index
from sed.api.finding import find
from sed.archive.ranking import Match, MatchSelection
from sed.audio.spans import read_span
from sed.errors import SedError
from sed.features import extract


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder") / "bands.onnx")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return write_archive(tmp_path_factory.mktemp("archive"))


def test_embed_updates_only_new_changed_and_damaged_entries(encoder, tmp_path):
    write_archive(tmp_path, 3)
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    result = embed(tmp_path, encoder=encoder)
    assert (result.file_count, result.embedded_count, result.hours) == (3, 3, pytest.approx(1 / 60))
    assert len(result.errors) == 1 and "broken.wav" in result.errors[0]
    assert embed(tmp_path, encoder=encoder).embedded_count == 0

    shutil.copy(tmp_path / "night0.wav", tmp_path / "night1.wav")
    shutil.copy(tmp_path / "night0.wav", tmp_path / "new.wav")
    entry = open_index([tmp_path / "night2.wav"], encoder, None).find_entry(tmp_path / "night2.wav")
    entry.path.write_bytes(entry.path.read_bytes()[:-1])
    result = embed(tmp_path, encoder=encoder)
    assert (result.file_count, result.embedded_count) == (4, 3)


@pytest.mark.parametrize(("seconds", "window_count"), [(0.2, 1), (1, 1), (1.3, 2), (20, 39)])
def test_entries_hold_the_window_means_of_the_front_end(encoder, archive, tmp_path, seconds, window_count):
    samples = soundfile.read(archive / "night0.wav", round(seconds * RATE))[0]
    soundfile.write(path := tmp_path / "part.wav", samples, RATE)
    embed(path, encoder=encoder)
    index = open_index([path], encoder, None)
    frames = extract(samples, RATE, index.embedder.front_end, encoder_graph=index.embedder.graph)
    expected = index.embedder.normalize(np.array([frames[25 * i :][:50].mean(axis=0) for i in range(window_count)]))
    entry = index.find_entry(path)
    assert entry.window_count == window_count
    np.testing.assert_allclose(index.read_vectors(entry, range(window_count)), expected, atol=0.005)


@pytest.mark.slow
def test_embedding_on_dask_gives_the_local_entries(encoder, archive):
    from distributed import LocalCluster

    directory, recordings = embed(archive, encoder=encoder).directory, list(archive.iterdir())
    entries = map(open_index(recordings, encoder, None).find_entry, recordings)
    expected = {entry.path: entry.path.read_bytes() for entry in entries}
    shutil.rmtree(directory)
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert embed(archive, encoder=encoder, scheduler=cluster.scheduler_address).embedded_count == 4
    assert {path: path.read_bytes() for path in expected} == expected


def test_find_ranks_every_call_first_from_a_file_or_a_span(encoder, archive, tmp_path):
    for example in (write_example(tmp_path / "call.wav", rate=44100), f"{archive / 'night1.wav'}@2.2-2.8"):
        matches = find(archive, like=example, top=12, encoder=encoder).matches
        assert len({(match.filename, round(match.onset / 4)) for match in matches}) == 12
        assert all(contains_call(match.onset, match.offset) and match.offset - match.onset <= 2 for match in matches)
        assert matches == sorted(matches, key=lambda match: -match.similarity)


def test_a_counterexample_ranks_its_sound_lower(encoder, archive, tmp_path):
    call, decoy = write_example(tmp_path / "call.wav"), write_example(tmp_path / "decoy.wav", 700)
    soundfile.write(both := tmp_path / "both.wav", 0.3 * soundfile.read(call)[0] + soundfile.read(decoy)[0], RATE)

    def count_decoys(**options):
        matches = find(archive, like=both, top=12, encoder=encoder, **options).matches
        return sum(contains_call(match.onset, match.offset, DECOY_TIMES) for match in matches)

    assert count_decoys() == 8
    assert count_decoys(unlike=decoy) <= 1


def test_find_explains_invalid_examples(encoder, archive, tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(RATE), RATE)
    for example, message in [
        (tmp_path / "silent.wav", "is silent"),
        (tmp_path / "missing.wav", "No such file"),
        (f"{archive / 'night0.wav'}@30-31", "lasts 20.00 s"),
        (f"{archive / 'night0.wav'}@3-2", "after the onset"),
        (write_example(tmp_path / "bat.wav", 40_000, 192_000), "--frequency-range"),
    ]:
        with pytest.raises(SedError, match=message):
            find(archive, like=example, encoder=encoder)


def test_a_selection_with_a_target_keeps_the_nearest_scores():
    selection = MatchSelection(2, target=0.5)
    for score in (0.9, 0.6, 0.45, 0.1):
        selection.add(Match("a.wav", score, 1, score))
    assert [match.score for match in selection.get_matches()] == [0.45, 0.6]
    assert selection.get_min_score() == pytest.approx(0.4)


def test_read_span_ignores_a_header_that_understates_the_length(archive, tmp_path):
    content = bytearray((archive / "night0.wav").read_bytes())
    content[40:44] = (2 * RATE).to_bytes(4, "little")
    (tmp_path / "short header.wav").write_bytes(content)
    for path in (archive / "night0.wav", tmp_path / "short header.wav"):
        span = read_span(path, 18, 19.5, before=1, after=1)
        assert (span.onset, span.offset) == (17, 20)
        np.testing.assert_array_equal(span.samples[:, 0], soundfile.read(archive / "night0.wav", start=17 * RATE)[0])
