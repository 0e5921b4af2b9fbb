"""Checking the data size in the header of an uncompressed audio file against the size of the file.

libsndfile reports neither mismatch: it stops at a size that is too small, and accepts a truncated file.
"""

import re
import struct
from collections.abc import Callable, Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

from sed.audio.file_view import FileView, get_file_size, read_at
from sed.errors import SedError


class ChunkLayout(NamedTuple):
    """How a container stores its chunks. `header_format` unpacks a chunk's identifier and size."""

    first_offset: int
    header_format: str
    alignment: int
    size_includes_header: bool = False


class Chunk(NamedTuple):
    """`start` is the offset of the chunk's body, and `size` the size of the body according to its header."""

    identifier: bytes
    start: int
    size: int


CHUNK_LAYOUTS = {
    b"RIFF": ChunkLayout(12, "<4sI", 2),
    b"RF64": ChunkLayout(12, "<4sI", 2),
    b"RIFX": ChunkLayout(12, ">4sI", 2),
    b"FORM": ChunkLayout(12, ">4sI", 2),
    b"riff": ChunkLayout(40, "<16sQ", 8, size_includes_header=True),
    b"caff": ChunkLayout(8, ">4sq", 1),
}
_MAX_CHUNKS = 1000
_MAX_TRAILER_BYTES = 1 << 20
_MAX_32_BIT_SIZE = 0xFFFF0000
_METADATA_IDENTIFIERS = re.compile(
    rb"LIST|id3 |ID3[ \2-\4]|bext|iXML|axml|_PMX|cue |smpl|guan|wamd|JUNK|PAD |FLLR|APETAGEX"
    rb"|COMM|MARK|INST|COMT|NAME|AUTH|ANNO|APPL"
)
_WAVE64_GUID_TAIL = bytes.fromhex("f3acd3118cd100c04f8edb8a")
_WAVE64_RIFF_GUID = b"riff" + bytes.fromhex("2e91cf11a5d628db04c10000")
_WAVE_FORMAT_EXTENSIBLE = b"\xfe\xff"


def open_checked_view(file: BinaryIO, notify: Callable[[str], None]) -> FileView:
    """Return a view of a WAV, AIFF or similar file whose header has the true data size, or of any other file as it is.

    Args:
        file: The audio file.
        notify: Receives a message if the size was corrected.

    Raises:
        SedError: If the file is truncated.
    """
    magic, file_size = read_at(file, 0, 12).ljust(12, b"\0"), get_file_size(file)
    unchanged = FileView(file, 0)
    if magic.startswith(b".snd"):
        start, size = struct.unpack(">II", magic[4:])
        _check_not_truncated(Chunk(b"data", start, size), file_size - start)
    if not (layout := CHUNK_LAYOUTS.get(magic[:4])):
        return unchanged
    chunks = {}
    for chunk in iterate_chunks(file, layout, layout.first_offset):
        chunks[chunk.identifier] = chunk
        if chunk.identifier in (b"data", b"SSND"):
            break
    if not (data := chunks.get(b"data") or chunks.get(b"SSND")):
        return unchanged
    if magic.startswith((b"riff", b"caff")):
        _check_not_truncated(data, file_size - data.start)
        return unchanged
    if b"ds64" in chunks:
        data = data._replace(size=int.from_bytes(read_at(file, chunks[b"ds64"].start + 8, 8), "little"))
    if _is_size_correct(file, layout, data):
        return unchanged
    size = _find_audio_end(file, layout, data.start) - data.start
    _check_not_truncated(data, size)
    notify(f"the header states {data.size} bytes of audio, but the file holds {size}; all of them are read")
    if b"fmt " in chunks and (size > _MAX_32_BIT_SIZE or b"ds64" in chunks):
        header = _build_wave64_header(read_at(file, chunks[b"fmt "].start, 40), size)
    else:
        header = _replace_sizes(read_at(file, 0, data.start), layout, min(size, _MAX_32_BIT_SIZE))
    return FileView(file, data.start, data.start + size, header)


def iterate_chunks(file: BinaryIO, layout: ChunkLayout, offset: int) -> Iterator[Chunk]:
    header_size, file_size = struct.calcsize(layout.header_format), get_file_size(file)
    for _ in range(_MAX_CHUNKS):
        if not 0 <= offset <= file_size - header_size:
            return
        identifier, size = struct.unpack(layout.header_format, read_at(file, offset, header_size))
        chunk = Chunk(identifier[:4], offset + header_size, size - header_size * layout.size_includes_header)
        yield chunk
        offset = chunk.start + chunk.size + -chunk.size % layout.alignment


def _check_not_truncated(data: Chunk, actual_size: int) -> None:
    """Accept a size that also counts the header, and the placeholders of programs that write to a pipe."""
    is_placeholder = any(abs(data.size - limit) <= 1 << 16 for limit in (0x7F000000, 1 << 31, 1 << 32, 1 << 63))
    if data.size > actual_size + data.start and not is_placeholder:
        raise SedError(f"truncated: it holds {actual_size} of the {data.size} bytes of audio that its header states")


def _is_size_correct(file: BinaryIO, layout: ChunkLayout, data: Chunk) -> bool:
    declared_end = data.start + data.size
    if declared_end > get_file_size(file):
        return False
    # A size that counts the header too is the offset of the true end, and its declared end lies in the metadata.
    marker = read_at(file, data.size, 8)
    has_marker = _METADATA_IDENTIFIERS.match(marker) or marker.startswith(b"TAG")
    if has_marker and _find_audio_end(file, layout, data.start) == data.size:
        return False
    return any(_is_trailer(file, layout, declared_end + padding) for padding in {0, data.size % 2})


def _is_trailer(file: BinaryIO, layout: ChunkLayout, offset: int) -> bool:
    """Return whether the bytes from `offset` on are metadata or padding, rather than samples."""
    file_size = get_file_size(file)
    for chunk in iterate_chunks(file, layout, offset):
        head, remaining_size = read_at(file, chunk.start - 8, 12), file_size - chunk.start + 8
        if _METADATA_IDENTIFIERS.match(head) or (head.startswith(b"TAG") and remaining_size == 128):
            return True
        if re.match(rb"RIFF....WAVE", head, re.DOTALL) and remaining_size > 1024:
            raise SedError(f"a second WAV file starts at byte {chunk.start - 8}; split the file there")
        if not re.fullmatch(rb"[ -~]{4}", chunk.identifier) or chunk.start + chunk.size > file_size:
            return remaining_size <= _MAX_TRAILER_BYTES and not read_at(file, chunk.start - 8, remaining_size).strip(
                b"\0"
            )
    return True


def _find_audio_end(file: BinaryIO, layout: ChunkLayout, data_start: int) -> int:
    """Return the offset of the first metadata chunk after the samples, or the file size if there is none."""
    file_size = get_file_size(file)
    search_start = max(data_start, file_size - 16 * _MAX_TRAILER_BYTES)
    tail = read_at(file, search_start, file_size - search_start)
    end = file_size - 128 if tail[-128:].startswith(b"TAG") else file_size
    for match in islice(_METADATA_IDENTIFIERS.finditer(tail), _MAX_CHUNKS):
        offset = search_start + match.start()
        if re.fullmatch(rb"ID3[\2-\4]|APETAGEX", match[0]):  # a tag, not a chunk
            if match[0] == b"APETAGEX" or re.match(rb"\0.[\0-\x7f]{4}[A-Z]{3}", tail[match.end() :], re.DOTALL):
                return offset
        elif any(0 <= end - chunk.start - chunk.size <= 1 for chunk in iterate_chunks(file, layout, offset)):
            return offset
    return end


def _replace_sizes(header: bytes, layout: ChunkLayout, data_size: int) -> bytes:
    """Return a 32-bit header that ends with the data chunk's size, with that size and the file's size replaced."""
    first = struct.pack(layout.header_format, header[:4], min(len(header) - 8 + data_size, 0xFFFFFFFF))
    return first + header[8:-8] + struct.pack(layout.header_format, header[-8:-4], data_size)


def _build_wave64_header(wave_format: bytes, data_size: int) -> bytes:
    """Return a header with 64-bit sizes for PCM or float samples described by the body of a WAV `fmt ` chunk."""
    format_tag = wave_format[24:26] if wave_format.startswith(_WAVE_FORMAT_EXTENSIBLE) else wave_format[:2]
    body = b"wave" + _WAVE64_GUID_TAIL
    body += b"fmt " + _WAVE64_GUID_TAIL + struct.pack("<Q", 24 + 16) + format_tag + wave_format[2:16]
    body += b"data" + _WAVE64_GUID_TAIL + struct.pack("<Q", 24 + data_size)
    return _WAVE64_RIFF_GUID + struct.pack("<Q", 24 + len(body) + data_size) + body
