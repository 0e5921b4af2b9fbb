"""Handling requests to a classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from sed.audio.trimming import CLIP_LIMIT
from sed.errors import SedError
from sed.inference.classifier import Classifier
from sed.inference.uploads import get_file_bytes, process_rows


def handle_classifier_request(classifier: Classifier, rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return one prediction per row. Raises `SedError` for a bad request."""
    limit = CLIP_LIMIT._replace(description="30 minutes in a request")

    def process_row(row: Mapping[str, Any]) -> dict[str, Any]:
        nonlocal limit
        if "audio" not in row:
            raise SedError("give `audio`, a file in base64")
        prediction = classifier.classify(get_file_bytes(row["audio"]), limit=limit)
        limit = limit._replace(seconds=limit.seconds - prediction.seconds)
        return asdict(prediction)

    return process_rows(rows, process_row)
