import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
import soundfile
from archive_support import contains_call, write_archive, write_encoder, write_example

from sed.api.audio_inputs import ErrorLog
from sed.api.embedding import open_index, update_index
from sed.api.reviewing import open_review
from sed.datasets.verdicts import Verdict, read_verdicts
from sed.errors import SedError
from sed.review.candidates import Candidate, estimate_boundaries, order_candidates
from sed.review.media import render_media
from sed.review.reranking import rank_archive
from sed.review.session import ReviewSession

EVENTS = "filename\tonset\toffset\tevent_label\tconfidence\n" + "".join(
    f"archive/night0.wav\t{onset}\t{onset + 1}\towl\t{score}\n" for onset, score in [(2, 0.7), (9, 0.9), (19, 0.6)]
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    write_archive(tmp_path / "archive", 1)
    (tmp_path / "events.tsv").write_text(EVENTS)
    monkeypatch.chdir(tmp_path)


@contextmanager
def open_client():
    """Yield a function that sends a request to a new server, and returns the status and the body."""
    with open_review("events.tsv", data="data") as address:
        url, token = address.split("#")

        def send(path, method="GET", body=None, headers=None):
            headers = {"X-Review-Token": token, "Content-Type": "application/json"} | (headers or {})
            try:
                response = urlopen(Request(url + path, body and json.dumps(body).encode(), headers, method=method))
            except HTTPError as error:
                response = error
            with response:
                is_json = response.headers["content-type"] == "application/json"
                return response.status, json.load(response) if is_json else response.read()

        yield send


def test_verdicts_are_saved_at_once_and_never_overwritten_unseen():
    row = {"onset": 9.2, "offset": 10, "label": "owl", "decision": "accepted"}
    with open_client() as send, open_client() as send_second:
        candidates = send("api/candidates")[1]
        assert [candidate["score"] for candidate in candidates] == [0.9, 0.7, 0.6]
        path = f"api/candidates/{candidates[0]['identifier']}/verdicts"
        assert send(path, "PUT", {"verdicts": [row], "previous": []}) == (200, [row])
        (verdict,) = read_verdicts(Path("data/verdicts.tsv"))
        assert verdict == Verdict("../archive/night0.wav", 9.2, 10, "owl", "accepted", candidates[0]["identifier"])

        assert send_second("api/candidates")[1] == candidates[1:]
        assert send_second(path, "PUT", {"verdicts": [row | {"decision": "rejected"}], "previous": []})[0] == 409
        for change in ({"offset": 9}, {"offset": 99}, {"label": " "}, {"label": "a\0"}, {"decision": "yes"}):
            assert send(path, "PUT", {"verdicts": [row | change], "previous": [row]})[0] in (400, 422)
        assert send("api/status")[1]["progress"]["accepted"] == 1
        assert send_second(path, "PUT", {"verdicts": [], "previous": [row]}) == (200, [])
        assert send("api/candidates")[1] == candidates


def test_the_server_refuses_other_hosts_origins_tokens_and_files():
    with open_client() as send:
        assert send("")[0] == send("api/status")[0] == 200
        for headers in ({"Host": "other.invalid"}, {"Origin": "http://other.invalid"}, {"X-Review-Token": "wrong"}):
            assert send("api/status", headers=headers)[0] == send("api/rounds", "POST", headers=headers)[0] == 403
        for path in ("archive/night0.wav", "../server.py", "api/candidates/night0.wav/audio"):
            assert send(path)[0] == 404


def test_concurrent_sessions_lose_no_verdict(tmp_path):
    candidates = [Candidate("a.wav", index, index + 1, "owl", 0.5) for index in range(40)]
    sessions = [ReviewSession(tmp_path, candidates) for _ in range(2)]

    def save(index):
        item = candidates[index]
        verdict = Verdict(item.filename, item.onset, item.offset, "owl", "rejected", item.identifier)
        sessions[index % 2].save_verdicts(item, [verdict], [])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(40)))
    assert sorted(verdict.onset for verdict in read_verdicts(tmp_path / "verdicts.tsv")) == list(range(40))


def test_a_round_ranks_the_undecided_calls_first(tmp_path):
    encoder = write_encoder(tmp_path / "bands.onnx")
    recordings = sorted(write_archive(tmp_path / "archive", 3).iterdir())
    entries, _ = update_index(index := open_index(recordings, encoder, None), recordings, ErrorLog())
    decisions = {2: "accepted", 5.5: "rejected", 9.5: "unsure"}
    verdicts = [Verdict("archive/night0.wav", onset, onset + 1, "owl", value) for onset, value in decisions.items()]
    candidates = rank_archive(index, entries, verdicts, tmp_path)
    assert [contains_call(item.onset, item.offset) for item in candidates[:8]] == [True] * 7 + [False]
    with pytest.raises(SedError, match="accept at least one"):
        rank_archive(index, entries, verdicts[1:], tmp_path)


def test_orders_by_uncertainty_and_spreads_over_recordings():
    candidates = [Candidate("a" if score > 3 else "b", 0, 1, "owl", score) for score in range(8)]
    boundaries = estimate_boundaries([(candidates[1], False), (candidates[3], False), (candidates[7], True)], 0)

    def list_scores(order, spread):
        return [item.score for item in order_candidates(candidates, order, boundaries, spread=spread)]

    assert list_scores("uncertainty", False)[:3] == [5, 4, 6]
    assert list_scores("score", True) == [7, 3, 6, 2, 5, 1, 4, 0]


def test_ultrasound_plays_ten_times_slower(tmp_path):
    write_example(tmp_path / "bat.wav", 40_000, 256_000)
    media = render_media(tmp_path, Candidate("bat.wav", 0.3, 0.32, "bat", 1), None)
    assert (media.slowdown, media.high, media.onset) == (10, 128_000, 0.05)
    assert soundfile.info(io.BytesIO(media.audio)).duration == pytest.approx(5.2, abs=0.01)


@pytest.mark.parametrize(
    ("content", "data", "message"),
    [
        ("filename\tonset\toffset\tsimilarity\narchive/night0.wav\t1\t2\t0.5\n", "data", "--label"),
        (EVENTS.replace("night0", "gone"), "data", "line 2: archive/gone.wav: there is no such file"),
        (EVENTS, "events.tsv", "must be a directory"),
        (EVENTS, ".", "would be read as clips of the class archive"),
    ],
    ids=["no label", "missing recording", "file as data", "class directory"],
)
def test_invalid_arguments_are_explained(tmp_path, content, data, message):
    (tmp_path / "events.tsv").write_text(content)
    with pytest.raises(SedError, match=message), open_review("events.tsv", data=data):
        pass
