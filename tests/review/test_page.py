"""The review page in Chromium, and the tutorial from one example to a served detector."""

import base64
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import requests
from archive_support import CALL_TIMES, contains_call, write_archive, write_encoder, write_example
from playwright.sync_api import expect, sync_playwright
from support import PROJECT, SEDLAB, run_server, sedlab

from sed.api.reviewing import open_review
from sed.datasets.verdicts import read_verdicts

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    arguments = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=arguments)


def list_verdicts(data):
    return [(item.onset, item.offset, item.label, item.decision) for item in read_verdicts(data / "verdicts.tsv")]


def test_keyboard_review(browser, tmp_path):
    name, label = "<img src=x>.wav", "<b>owl</b>"
    (write_archive(tmp_path, 1) / "night0.wav").rename(tmp_path / name)
    rows = [f"{name}\t{onset}\t{onset + 1}\t{label}\t{1 - onset / 100}" for onset in (2, 6, 10, 14)]
    (tmp_path / "events.tsv").write_text("\n".join(["filename\tonset\toffset\tevent_label\tconfidence", *rows]))
    with open_review(tmp_path / "events.tsv", data=tmp_path) as address, browser.new_context() as context:
        page, second_page, errors, urls = context.new_page(), context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        for tab in (second_page, page):
            tab.goto(address)
            expect(tab.locator("#label")).to_have_text(label)
        expect(page.locator("#filename")).to_have_text(name)
        expect(page.locator("#image")).to_have_js_property("naturalWidth", 900)
        page.keyboard.press("p")
        expect(page.locator("#cursor")).to_be_visible()

        page.keyboard.type("ffjaruzc")
        expect(page.locator("#dialog")).to_be_visible()
        page.keyboard.type("fox\n")
        expect(page.locator("#time")).to_have_text("0:14.00")
        page.keyboard.press("n")
        expect(page.locator("#dialog")).to_be_visible()
        page.keyboard.type("rain\na")
        expect(page.locator("#finished")).to_be_visible()
        expect(page.locator("#precision")).to_have_text("Precision 50% (2 of 4)")

        second_page.keyboard.press("r")
        expect(second_page.locator("#error")).to_contain_text("another tab")
        expect(second_page.locator("#decisions")).to_have_text("accepted")
        assert list_verdicts(tmp_path) == [
            (2.2, 2.9, label, "accepted"),
            (6, 7, label, "rejected"),
            (10, 11, label, "rejected"),
            (10, 11, "fox", "accepted"),
            (14, 15, "rain", "accepted"),
            (14, 15, label, "accepted"),
        ]
        assert not errors and all(url.removeprefix("blob:").startswith(address.split("#")[0]) for url in urls)


def review_candidates(page, count):
    for _ in range(count):
        expect(page.locator("#candidate")).to_have_attribute("data-identifier", re.compile("c.+"))
        identifier = page.locator("#candidate").get_attribute("data-identifier")
        onset, length = float(page.inner_text("#time")[2:]), float(page.inner_text("#length")[:-2])
        page.keyboard.press("a" if contains_call(onset, onset + length) else "r")
        expect(page.locator("#candidate")).not_to_have_attribute("data-identifier", identifier)


def test_tutorial(browser, tmp_path, monkeypatch):
    """Runs the tutorial's commands with a small encoder and network."""
    tutorial = (PROJECT / "docs" / "tutorial.md").read_text()
    commands = {words[0]: words for words in map(shlex.split, re.findall(r"^sedlab (.+)", tutorial, re.MULTILINE))}
    encoder = ["--encoder", write_encoder(tmp_path / "bands.onnx")]
    write_archive(tmp_path / "recordings", 8)
    write_example(tmp_path / "owl.wav")
    (tmp_path / "quick.yaml").write_text("base: review\nfolds: [3]\ntcn_width: 32\ntcn_layers: 2\n")
    monkeypatch.chdir(tmp_path)

    assert "8 files" in sedlab(*commands["embed"], *encoder).stdout
    *arguments, _, output = commands["find"]
    Path(output).write_text(sedlab(*arguments, *encoder).stdout)
    command = [*SEDLAB, *commands["review"], *encoder, "--no-browser", "--recipe", "quick.yaml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            page = browser.new_page()
            page.goto(process.stderr.readline().split()[-1])
            page.uncheck("#autoplay")
            page.uncheck("#spread")
            review_candidates(page, 34)
            page.keyboard.press("t")
            expect(page.locator("#progress")).to_contain_text("Round 2", timeout=60_000)
            expect(page.locator("#training")).to_have_class(re.compile("finished|failed"), timeout=400_000)
            assert "owls-instant version 1 is champion" in page.inner_text("#training")
        finally:
            process.send_signal(signal.SIGINT)
        assert "24 accepted, 10 rejected" in process.communicate()[0]

    env = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}
    with run_server(
        *re.search(r"^(mlflow .+) --port", tutorial, re.MULTILINE)[1].split(), cwd=tmp_path, env=env
    ) as url:
        audio = base64.b64encode((write_archive(tmp_path / "new", 9) / "night8.wav").read_bytes()).decode()
        response = requests.post(f"{url}/invocations", json={"dataframe_records": [{"audio": audio}]}, timeout=60)
    events = sorted(response.json()["predictions"][0]["events"], key=lambda event: -event["confidence"])
    assert len(events) <= 2 * len(CALL_TIMES)
    for time in CALL_TIMES:
        assert any(contains_call(event["onset"], event["offset"], [time]) for event in events[: len(CALL_TIMES)])
