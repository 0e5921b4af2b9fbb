"""The registry of table formats. A format is one module that defines a `TableFormat`."""

from sed.annotations.formats import audacity, birdnet, dcase, few_shot, file_list, raven, tags, tut, urban_sound
from sed.annotations.formats.base import TableFormat

# By their name for `--layout`. A format precedes the more general one that it specializes.
TABLE_FORMATS: dict[str, TableFormat] = {
    "birdnet": birdnet.FORMAT,
    "raven": raven.FORMAT,
    "few-shot": few_shot.FORMAT,
    "urbansound": urban_sound.FORMAT,
    "dcase": dcase.FORMAT,
    "audacity": audacity.FORMAT,
    "tut": tut.FORMAT,
    "tags": tags.FORMAT,
    "files": file_list.FORMAT,
}
