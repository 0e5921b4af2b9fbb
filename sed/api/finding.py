"""`find`: search an archive for sounds like some examples."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from sed.api.audio_inputs import ErrorLog, PathArgument
from sed.api.embedding import DEFAULT_ENCODER, list_recordings, open_index, update_index
from sed.archive.examples import check_example_range, find_matches, read_example
from sed.errors import SedError
from sed.features.config import FrequencyRange


@dataclass(frozen=True)
class SimilarSpan:
    """A span in seconds. `similarity` is about 1 for the examples, and about 0 for the archive's usual audio."""

    filename: str
    onset: float
    offset: float
    similarity: float


@dataclass(frozen=True)
class FindResult:
    """The `matches`, the most similar first, and one message in `errors` for each file that could not be indexed."""

    matches: list[SimilarSpan]
    errors: list[str]


def _list_names(examples: PathArgument | Sequence[PathArgument]) -> list[str]:
    return [os.fspath(item) for item in ([examples] if isinstance(examples, str | os.PathLike) else examples)]


def find(
    audio: PathArgument | Sequence[PathArgument],
    *,
    like: PathArgument | Sequence[PathArgument],
    unlike: PathArgument | Sequence[PathArgument] = (),
    top: int = 50,
    encoder: str = DEFAULT_ENCODER,
    frequency_range: FrequencyRange | None = None,
    workers: int | None = None,
) -> FindResult:
    """Return the spans of an archive that most resemble some examples. Recordings are indexed first if needed.

    Args:
        audio: Files, directories or wildcard patterns.
        like: Examples: audio files, or spans that are written as `FILE@ONSET-OFFSET` in seconds.
        unlike: Counterexamples, in the same form.
        top: The number of spans to return.
        encoder, frequency_range, workers: As in `embed`.

    Raises:
        SedError: If an argument or an example is invalid, or no file can be indexed.
    """
    if top < 1 or not (names := _list_names(like)):
        raise SedError("`find` needs at least one example, and a `top` of at least 1")
    examples, counterexamples = [*map(read_example, names)], [*map(read_example, _list_names(unlike))]
    filenames = list_recordings(audio, errors := ErrorLog())
    index = open_index(list(filenames), encoder, frequency_range)
    for name, example in zip(names, examples, strict=True):
        check_example_range(name, example, index.embedder.front_end.frequency_range[1])
    entries, _ = update_index(index, list(filenames), errors, workers=workers)
    matches = find_matches(index, entries, examples, counterexamples, top)
    spans = [SimilarSpan(filenames[match.recording], match.onset, match.offset, match.score) for match in matches]
    return FindResult(spans, errors.messages)
