"""The conventional names of columns."""

import re
import unicodedata

_SECONDS = re.compile(r"([(\[_ /]|\bin )\s*(s|secs?|seconds?)\s*[)\]]?$")
_OTHER_UNIT = r"(in)?(ms|msec|millis(econds)?|samples?|frames?|min|minutes)"


def normalize_column_name(header_cell: str) -> str:
    """Return the letters and digits of a header cell in lower case, without a unit of seconds."""
    name = unicodedata.normalize("NFKC", header_cell).strip().casefold()
    return re.sub(r"[\W_]+", "", _SECONDS.sub("", name))


def _parse_names(text: str) -> tuple[str, ...]:
    return tuple(normalize_column_name(name) for name in text.split())


# Each tuple is in order of precedence.
FILE_COLUMNS = _parse_names(
    "filename slice_file_name audio_filename audio_file audio_path begin_file begin_path filepath path file fname "
    "in_file sound_file sound_files wav_file segment_id audio clip recording"
)
ONSET_COLUMNS = _parse_names("onset event_onset onset_time begin_time start_time time_start t_start tmin start begin")
OFFSET_COLUMNS = _parse_names("offset event_offset offset_time end_time stop_time time_end t_end tmax end stop")
DURATION_COLUMNS = _parse_names("duration delta_time")
CONFIDENCE_COLUMNS = _parse_names("confidence score probability")
FOLD_COLUMNS = _parse_names("fold")
SOURCE_COLUMNS = _parse_names("recording identifier src_file fsid")
# Columns of one tier have equal precedence.
LABEL_COLUMN_TIERS = (
    _parse_names("event_label event_labels"),
    _parse_names("scene_label"),
    _parse_names("species label labels class class_name tag tags"),
    _parse_names("category common_name"),
    _parse_names("event sound scene"),
    _parse_names("annotation"),
)
LABEL_COLUMNS = tuple(name for tier in LABEL_COLUMN_TIERS for name in tier)
# Columns that hold neither a file name nor a label.
AUXILIARY_COLUMNS = _parse_names(
    "note notes comment comments remarks description annotator channel selection view index unnamed_0 quality "
    "low_freq high_freq low_freq_hz high_freq_hz scientific_name species_code"
)
KNOWN_COLUMNS = frozenset(
    FILE_COLUMNS
    + ONSET_COLUMNS
    + OFFSET_COLUMNS
    + DURATION_COLUMNS
    + CONFIDENCE_COLUMNS
    + FOLD_COLUMNS
    + SOURCE_COLUMNS
    + LABEL_COLUMNS
    + AUXILIARY_COLUMNS
)
ONSET_IN_OTHER_UNIT = re.compile(f"({'|'.join(ONSET_COLUMNS)}){_OTHER_UNIT}")
