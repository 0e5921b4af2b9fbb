"""Files whose header states a wrong length."""

import io
import struct

import numpy as np
import pytest
import soundfile

from sed import SedError
from sed.audio.reading import open_audio

RATE = 8000
SIGNAL = np.random.default_rng(0).uniform(-0.9, 0.9, (20_001, 2))
TRAILERS = {
    "none": b"",
    "chunks": b"LIST\x10\0\0\0INFOISFT\4\0\0\0rec\0" + b"abcd\3\0\0\0xyz\0",
    "guano": b"guan\xc8\0\0\0" + b"GUANO|Version:1.0".ljust(200),
    "id3v1": b"TAG" + b"title".ljust(125, b"\0"),
    "id3v2": b"ID3\3\0\0\0\0\0\x10TIT2\0\0\0\6\0\0\0title",
}


def encode(file_format="WAV", subtype="PCM_16", samples=SIGNAL):
    soundfile.write(file := io.BytesIO(), samples, RATE, subtype, format=file_format)
    return file.getvalue()


def decode(source):
    with open_audio(source) as audio:
        return np.concatenate(list(audio.blocks))


def replace_field(data, offset, field_format, compute_value):
    (value,) = struct.unpack_from(field_format, data, offset)
    field = struct.pack(field_format, compute_value(value))
    return data[:offset] + field + data[offset + len(field) :]


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize(
    "compute_size",
    [lambda _: 0, lambda _: 44, lambda n: n // 2, lambda n: n + 44, lambda _: 0xFFFFFFFF, lambda _: 0x7FFFF000],
    ids=["zero", "stale", "half", "counts header", "ffffffff", "7ffff000"],
)
def test_wrong_wav_size_yields_exactly_the_audio_with_a_notice(tmp_path, capsys, compute_size, trailer):
    valid = encode()
    (path := tmp_path / "a.wav").write_bytes(replace_field(valid, 40, "<I", compute_size) + TRAILERS[trailer])
    np.testing.assert_array_equal(decode(path), decode(valid))
    assert capsys.readouterr().err.startswith(f"{path}: the header states")


@pytest.mark.parametrize(
    ("file_format", "subtype", "marker", "offset", "field_format"),
    [
        ("WAV", "PCM_U8", b"data", 4, "<I"),
        ("WAV", "IMA_ADPCM", b"data", 4, "<I"),
        ("WAVEX", "PCM_24", b"data", 4, "<I"),
        ("WAVEX", "FLOAT", b"data", 4, "<I"),
        ("RF64", "FLOAT", b"ds64", 16, "<Q"),
        ("AIFF", "PCM_16", b"SSND", 4, ">I"),
    ],
)
def test_stale_size_in_other_encodings(file_format, subtype, marker, offset, field_format):
    valid = encode(file_format, subtype)
    stale = replace_field(valid, valid.index(marker) + offset, field_format, lambda _: 2048)
    np.testing.assert_array_equal(decode(stale), decode(valid))


@pytest.mark.parametrize("trailer", [*TRAILERS.values(), bytes(300), b"LIST\xff\0\0\0INFO"])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_U8"])
def test_metadata_after_a_correct_size_is_not_audio(capsys, subtype, trailer):
    valid = encode("WAV", subtype, SIGNAL[:, 0])
    assert len(decode(valid + trailer)) == len(SIGNAL) and not capsys.readouterr().err


@pytest.mark.parametrize("declared_size", [None, 0xFFFFFFFF, 0x7FFFF000], ids=["wrapped", "ffffffff", "7ffff000"])
def test_wav_beyond_4_gib_has_its_full_length(tmp_path, declared_size):
    valid = encode()
    size = (1 << 32) + len(valid) - 44
    with (path := tmp_path / "long.wav").open("wb") as file:  # sparse
        file.write(replace_field(valid, 40, "<I", lambda wrapped: declared_size or wrapped))
        file.seek(44 + size)
        file.write(TRAILERS["chunks"])
    with open_audio(path) as audio:
        assert audio.declared_length == size // 4
        np.testing.assert_array_equal(next(audio.blocks)[: len(SIGNAL)], decode(valid))
    path.unlink()


def test_concatenated_wav_files_are_rejected():
    with pytest.raises(SedError, match="a second WAV file starts at byte 80048"):
        decode(encode() * 2)


@pytest.mark.parametrize("length", [len(SIGNAL), 4 * 4096])
@pytest.mark.parametrize("factor", [2, 0.5])
def test_wrong_flac_length_yields_all_audio_with_a_notice(tmp_path, capsys, factor, length):
    valid = encode("FLAC", samples=SIGNAL[:length])
    (path := tmp_path / "a.flac").write_bytes(replace_field(valid, 22, ">I", lambda n: int(n * factor)))
    np.testing.assert_array_equal(decode(path), decode(valid))
    assert capsys.readouterr().err.startswith(f"{path}: the header states")


def test_flac_with_a_trailing_tag_is_complete_and_one_cut_between_frames_is_truncated(capsys):
    valid = encode("FLAC")
    assert len(decode(valid + TRAILERS["id3v1"])) == len(SIGNAL) and not capsys.readouterr().err
    with pytest.raises(SedError, match="truncated"):
        decode(valid[: len(encode("FLAC", samples=SIGNAL[: 4 * 4096]))])
