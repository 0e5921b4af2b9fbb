"""The clock time at which a recording starts, from its header or its file name."""

import io
import re
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path, PurePath
from typing import BinaryIO, Literal, NamedTuple

from sed.audio.file_view import read_at
from sed.audio.headers import CHUNK_LAYOUTS, iterate_chunks
from sed.errors import SedError

TimeSource = Literal["header", "name"]

_MAX_METADATA_BYTES = 1 << 16
_TOLERANCE = timedelta(seconds=10)  # a recorder may name a file shortly after its first sample
_UNSET_CLOCK_YEAR = 1970
_AUDIOMOTH_COMMENT = re.compile(
    rb"Recorded at (\d\d:\d\d:\d\d \d\d/\d\d/\d{4}) \(UTC(?:([+-])(\d\d?)(?::([ \d]\d))?)?\) by AudioMoth"
)
_AUDIOMOTH_TRIGGERED_STEM = re.compile(r"(.+_)?\d{8}_\d{6}T")
# OriginationDate, OriginationTime and TimeReference, after three text fields (EBU Tech 3285).
_BEXT_TIMES = struct.Struct("<320x10s8sQ")
_NAME_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?P<separator>[-_.T $]{0,3}| at )"
    r"(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)(?!\d)(?P<fraction>\.\d{1,6}(?!\d))?s?"
    r"(?P<zone>(?:[_ ]?UTC)?[+-](?:0\d|1[0-4]):?(?:00|30|45)(?!\d)|(?:Z|[_ ]?UTC)(?![A-Za-z+]|-\d))?"
)
_SOUNDTRAP_STEM = re.compile(r"\d+\.(\d{12})")  # serial number, then YYMMDDhhmmss
_UNORDERED_DATE = re.compile(r"(?<!\d)(\d\d[-_.]?\d\d[-_.]?(19|20)?\d\d)[-_T ]\d\d[-_.:]?\d\d[-_.:]?\d\d(?!\d)")
# The stem of a clip that `detect --clips` wrote: its recording's file name, then its bounds in seconds.
CLIP_STEM = re.compile(r"(?P<stem>.+)\.\w+_(?P<start>\d+\.\d{3})-\d+\.\d{3}")


class StartTime(NamedTuple):
    """When a recording starts.

    Attributes:
        time: The time of the first sample. It has a `tzinfo` only if the file states its UTC offset.
        time_expansion: Seconds in the file per second of clock time, as some bat detectors slow their audio.
    """

    time: datetime
    time_expansion: float = 1.0

    def format_time(self, seconds: float = 0.0) -> str:
        """Return the clock time at `seconds` into the file, in ISO 8601 with milliseconds."""
        elapsed = timedelta(milliseconds=round(1000 * seconds / self.time_expansion))
        return (self.time + elapsed).isoformat(timespec="milliseconds")


def read_start_time(source: Path | bytes, time_source: TimeSource | None = None) -> StartTime:
    """Return the start time in a file's GUANO, AudioMoth or BWF header, in that order, or else in its name.

    Args:
        source: An audio file, or its bytes.
        time_source: The only source of the time. With None, header and name must agree if both have a time.

    Raises:
        SedError: If there is no time, or it is invalid or ambiguous. The message starts with the path.
    """
    if time_source not in (None, "header", "name"):
        raise SedError(f"`time_source` must be header or name, not {time_source!r}")
    try:
        return _select_start_time(source, time_source)
    except (SedError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise SedError(f"{source if isinstance(source, Path) else 'stdin'}: {cause}") from None


def _select_start_time(source: Path | bytes, time_source: TimeSource | None) -> StartTime:
    stem = PurePath(source).stem if isinstance(source, Path) else ""
    if _AUDIOMOTH_TRIGGERED_STEM.fullmatch(stem):
        raise SedError("this triggered AudioMoth recording omits its silences; expand it with the Configuration App")
    header_time, time_expansion = None, 1.0
    if isinstance(source, bytes) or not source.is_fifo():  # a pipe can be read only once
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            chunks = _read_metadata_chunks(file)
            guano_fields = _parse_guano(chunks.get(b"guan", b""))
            time_expansion = _parse_time_expansion(guano_fields.get("TE") or "1")
            if time_source != "name":
                header_time = (
                    _parse_guano_time(guano_fields.get("Timestamp", ""))
                    or _parse_audiomoth_time(read_at(file, 0, _MAX_METADATA_BYTES) + chunks.get(b"LIST", b""))
                    or _parse_bwf_time(chunks.get(b"bext", b""), chunks.get(b"fmt ", b""))
                )
    name_times = [] if time_source == "header" else _parse_name_times(stem)
    if header_time and name_times:
        time = _reconcile_times(header_time, name_times)
    elif len(name_times) > 1:
        raise SedError(f"ambiguous start time: the name has {' and '.join(time.isoformat() for time in name_times)}")
    elif header_time or name_times:
        time = header_time or name_times[0]
    else:
        raise SedError(_explain_missing_time(stem, time_source))
    if time.year <= _UNSET_CLOCK_YEAR:
        raise SedError(f"the start time is {time.isoformat()}, so the recorder's clock was not set")
    return StartTime(time, time_expansion)


def _explain_missing_time(stem: str, time_source: TimeSource | None) -> str:
    if time_source == "header":
        return "no start time: it has no GUANO, AudioMoth or BWF header with one"
    remedy = "name it like site_20240531_213000.wav"
    if match := _UNORDERED_DATE.search(stem):
        return f"ambiguous start time: {match[1]} is not a date that starts with a four-digit year; {remedy}"
    return f"no start time in {'its name' if time_source else 'a GUANO, AudioMoth or BWF header or its name'}; {remedy}"


def _reconcile_times(header_time: datetime, name_times: list[datetime]) -> datetime:
    """Return `header_time` if a time in the name is the same, as a local time or in UTC."""
    for name_time in name_times:
        time = header_time if header_time.tzinfo else header_time.replace(tzinfo=name_time.tzinfo)
        zones = [name_time.tzinfo] if name_time.tzinfo or not time.tzinfo else [time.tzinfo, UTC]
        if any(abs(time - name_time.replace(tzinfo=zone)) <= _TOLERANCE for zone in zones):
            return time
    raise SedError(
        f"ambiguous start time: the header has {header_time.isoformat()}, but the name {name_times[0].isoformat()}; "
        "choose with `--time-source header` or `--time-source name`"
    )


def _read_metadata_chunks(file: BinaryIO) -> dict[bytes, bytes]:
    """Return the bodies of a WAV file's chunks by identifier, without the samples. Other formats have none."""
    magic, chunks = read_at(file, 0, 4), dict[bytes, bytes]()
    if magic in (b"RIFF", b"RF64"):
        for chunk in iterate_chunks(file, CHUNK_LAYOUTS[magic], CHUNK_LAYOUTS[magic].first_offset):
            if chunk.identifier in (b"guan", b"bext", b"LIST", b"fmt "):
                chunks.setdefault(chunk.identifier, read_at(file, chunk.start, min(chunk.size, _MAX_METADATA_BYTES)))
    return chunks


def _parse_guano(body: bytes) -> dict[str, str]:
    fields = (line.partition(":") for line in body.decode(errors="replace").replace("\0", " ").split("\n"))
    return {key.strip(): value.strip() for key, _, value in fields}


def _parse_time_expansion(text: str) -> float:
    with suppress(ValueError):
        if 1 <= (factor := float(text)) <= 1000:
            return factor
    raise SedError(f"the GUANO field TE must be a time expansion factor from 1 to 1000, not {text!r}")


def _parse_guano_time(text: str) -> datetime | None:
    if not text:
        return None
    with suppress(ValueError):
        if ":" in text:  # a date alone is not midnight
            # Wildlife Acoustics recorders omit the leading zero of the UTC offset.
            return datetime.fromisoformat(re.sub(r"(?<=[+-])(?=\d:\d\d$)", "0", text))
    raise SedError(f"the GUANO Timestamp {text!r} is not an ISO 8601 date and time")


def _parse_audiomoth_time(metadata: bytes) -> datetime | None:
    """Find the recorder's comment, which converters also copy to the tags of FLAC, Ogg and MP3 files."""
    if not (match := _AUDIOMOTH_COMMENT.search(metadata)):
        return None
    text, sign, hours, minutes = (group.decode() for group in match.groups(b"0"))
    offset = timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1)
    try:
        return datetime.strptime(text, "%H:%M:%S %d/%m/%Y").replace(tzinfo=timezone(offset))
    except ValueError:
        raise SedError(f"the AudioMoth comment {match[0].decode()!r} has an invalid time") from None


def _parse_bwf_time(body: bytes, wave_format: bytes) -> datetime | None:
    """Return the origination time, or None if it is blank. Any character may separate its numbers."""
    if len(body) < _BEXT_TIMES.size:
        return None
    date, time, samples_since_midnight = _BEXT_TIMES.unpack_from(body)
    try:
        year, month, day, hour, minute, second = map(int, re.findall(rb"\d+", date + b" " + time))
        origination = datetime(year, month, day, hour, minute, second)
    except ValueError, OverflowError:
        return None
    # TimeReference is more precise, but may be a timecode that is unrelated to the clock.
    rate = int.from_bytes(wave_format[4:8], "little")
    if samples_since_midnight and rate:
        correction = samples_since_midnight / rate - (3600 * hour + 60 * minute + second)
        if abs(correction) <= _TOLERANCE.total_seconds():
            return origination + timedelta(seconds=correction)
    return origination


def _parse_name_times(stem: str) -> list[datetime]:
    """Return the distinct valid times in a file name without its suffix."""
    if clip := CLIP_STEM.fullmatch(stem):
        with suppress(OverflowError):
            return [time + timedelta(seconds=float(clip["start"])) for time in _parse_name_times(clip["stem"])]
    if soundtrap := _SOUNDTRAP_STEM.fullmatch(stem):
        stem = f"20{soundtrap[1]}"
    times = []
    for match in _NAME_TIME.finditer(stem):
        zone = match["zone"] or ""
        if zone.startswith("-") and match["separator"] != "T":  # outside ISO 8601, -0100 may be a serial number
            zone = ""
        zone = (zone.lstrip("_ UTC") or "Z") if zone else ""
        with suppress(ValueError):
            text = match.expand(r"\1-\2-\3T\5:\6:\7\g<fraction>")
            times.append(datetime.fromisoformat(text + zone))
    return list(dict.fromkeys(times))
