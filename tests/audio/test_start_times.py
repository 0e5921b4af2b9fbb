import io
import struct

import numpy as np
import pytest
import soundfile

from sed import SedError
from sed.audio.start_times import read_start_time

RATE = 8000


def create_chunk(identifier, body):
    return identifier + struct.pack("<I", len(body)) + body + b"\0" * (len(body) % 2)


def create_guano(timestamp, *lines):
    return create_chunk(b"guan", "\n".join(["GUANO|Version: 1.0", f"Timestamp:  {timestamp}\r", *lines]).encode())


def format_comment(zone):
    return f"Recorded at 21:30:00 03/05/2024 (UTC{zone}) by AudioMoth 24A04F085FDF1234 at medium gain"


def create_audiomoth(zone):
    return create_chunk(b"LIST", b"INFO" + create_chunk(b"ICMT", format_comment(zone).encode().ljust(384, b"\0")))


def create_bext(date, time, seconds=0):
    return create_chunk(b"bext", (bytes(320) + date + time + struct.pack("<Q", int(seconds * RATE))).ljust(602, b"\0"))


def write_wave(path, before=b"", after=b""):
    soundfile.write(file := io.BytesIO(), np.zeros(5 * RATE), RATE, format="WAV")
    content = file.getvalue()
    path.write_bytes(create_chunk(b"RIFF", content[8:36] + before + content[36:] + after))
    return path


@pytest.mark.parametrize("position", ["before", "after"])
@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        (create_guano("2024-05-03T21:30:00.125+02:00"), "21:30:00.125+02:00"),
        (create_guano("2024-05-03T21:30:00Z"), "21:30:00.000+00:00"),
        (create_guano("2024-05-03T21:30:00\0\0"), "21:30:00.000"),
        (create_guano("2024-05-03 21:30:00-4:00"), "21:30:00.000-04:00"),
        (create_audiomoth(""), "21:30:00.000+00:00"),
        (create_audiomoth("+10"), "21:30:00.000+10:00"),
        (create_audiomoth("-3:30"), "21:30:00.000-03:30"),
        (create_audiomoth("-0:30"), "21:30:00.000-00:30"),
        (create_bext(b"2024-05-03", b"21:30:00"), "21:30:00.000"),
        (create_bext(b"2024:05:03", b"21-30-00", 77400.25), "21:30:00.250"),
        (create_bext(b"2024-05-03", b"21:30:00", 3600), "21:30:00.000"),
        (create_bext(b"2025-01-01", b"09:00:00") + create_guano("2024-05-03T21:30:00Z"), "21:30:00.000+00:00"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_header_gives_the_start_time(tmp_path, position, chunks, expected):
    path = write_wave(tmp_path / "a.wav", **{position: chunks})
    assert read_start_time(path).format_time() == f"2024-05-03T{expected}"
    assert read_start_time(path.read_bytes()) == read_start_time(path)


def test_audiomoth_comment_is_found_in_a_flac_tag(tmp_path):
    with soundfile.SoundFile(tmp_path / "663557D8.flac", "w", RATE, 1) as file:
        file.comment = format_comment("+1")
        file.write(np.zeros(RATE))
    assert read_start_time(tmp_path / "663557D8.flac").format_time() == "2024-05-03T21:30:00.000+01:00"


def test_time_expansion_slows_the_clock(tmp_path):
    path = write_wave(tmp_path / "a.wav", after=create_guano("2024-12-31T23:59:59.900", "TE: 10"))
    assert read_start_time(path).format_time(4.0) == "2025-01-01T00:00:00.300"


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("20240503_213000", ".000"),
        ("S4A01234_0+1_20240503$213000", ".000"),
        ("24A04F085FDF1234_20240503_213000_2", ".000"),
        ("20240503213000", ".000"),
        ("2024-05-03 21.30.00", ".000"),
        ("Recording 2024-05-03 at 21.30.00", ".000"),
        ("2024-05-03_21h30m00s", ".000"),
        ("5678.240503213000", ".000"),
        ("20240503_213000-0100", ".000"),
        ("20240503_213000Zone3", ".000"),
        ("site_20240503_213000Z", ".000+00:00"),
        ("20240503_213000_UTC", ".000+00:00"),
        ("20240503_213000_UTC-0500", ".000-05:00"),
        ("20240503T213000.250Z", ".250+00:00"),
        ("20240503T213000+1000_site", ".000+10:00"),
        ("20240503T213000-0330", ".000-03:30"),
        ("20240503_212900.flac_0060.500-0061.000", ".500"),
    ],
)
def test_name_gives_the_start_time(tmp_path, stem, expected):
    path = write_wave(tmp_path / f"{stem}.wav", create_bext(bytes(10), bytes(8)))
    assert read_start_time(path).format_time() == f"2024-05-03T21:30:00{expected}"


@pytest.mark.parametrize(
    ("stem", "chunks", "cause"),
    [
        ("street", b"", "no start time in a GUANO, AudioMoth or BWF header or its name"),
        ("20240503_0001", b"", "no start time"),
        ("20240230_213000", b"", "no start time"),
        ("03-05-2024_21-30-00", b"", "ambiguous start time: 03-05-2024"),
        ("240503_213000", b"", "ambiguous start time: 240503"),
        ("20240503_213000-20240503_223000", b"", "the name has 2024-05-03T21:30:00 and 2024-05-03T22:30:00"),
        ("19700101_000000", b"", "clock was not set"),
        ("20240503_213000T", create_audiomoth(""), "triggered AudioMoth"),
        ("20240503_220000", create_audiomoth(""), "choose with `--time-source header`"),
        ("a", create_guano("2024-05-03"), "'2024-05-03' is not an ISO 8601 date and time"),
        ("a", create_guano("2024-05-03T21:30:00", "TE: 0"), "TE must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_missing_or_ambiguous_time_is_explained(tmp_path, stem, chunks, cause):
    with pytest.raises(SedError, match=f"{stem}.wav: .*{cause}"):
        read_start_time(write_wave(tmp_path / f"{stem}.wav", chunks))


@pytest.mark.parametrize(
    ("stem", "chunks"),
    [
        ("20240503_213002", create_audiomoth("+2")),
        ("20240503_193000", create_audiomoth("+2")),
        ("20240503T213000+0200", create_bext(b"2024-05-03", b"21:30:00")),
    ],
    ids=["local name", "UTC name", "zone in name"],
)
def test_header_and_name_of_one_instant_agree(tmp_path, stem, chunks):
    path = write_wave(tmp_path / f"{stem}.wav", chunks)
    assert read_start_time(path).format_time() == "2024-05-03T21:30:00.000+02:00"


def test_time_source_resolves_a_conflict(tmp_path):
    path = write_wave(tmp_path / "20240503_220000.wav", create_audiomoth(""))
    assert read_start_time(path, "header").format_time() == "2024-05-03T21:30:00.000+00:00"
    assert read_start_time(path, "name").format_time() == "2024-05-03T22:00:00.000"
