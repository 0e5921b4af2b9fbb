"""Read-only views of a binary file, through which a decoder sees a part of it or a corrected header."""

import io
from typing import Any, BinaryIO


def get_file_size(file: BinaryIO) -> int:
    """Return the size in bytes, without changing the file position."""
    position, size = file.tell(), file.seek(0, io.SEEK_END)
    file.seek(position)
    return size


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    """Return up to `size` bytes from `offset`, without changing the file position."""
    position = file.tell()
    file.seek(offset)
    data = file.read(size)
    file.seek(position)
    return data


class FileView:
    """`header` followed by the bytes of `file` from `start` to `end`. Reading moves the position of `file`.

    If `end` is beyond the end of `file`, a sequential read stops at the real end, but a read after a seek beyond it
    returns zeros, because the MP3 decoder looks for a tag there.
    """

    def __init__(self, file: BinaryIO, start: int, end: int | None = None, header: bytes = b"") -> None:
        self._file, self._header, self._file_size = file, header, get_file_size(file)
        self._shift = start - len(header)
        self._size = (self._file_size if end is None else end) - self._shift
        self._position = 0

    def read(self, size: int) -> bytes:
        size = max(0, min(size, self._size - self._position))
        data = self._header[self._position : self._position + size]
        if len(data) < size:
            offset = self._position + len(data) + self._shift
            self._file.seek(offset)
            data += bytes(size) if offset > self._file_size else self._file.read(size - len(data))
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        self._file.seek(max(0, self._position + self._shift))
        return self._position
