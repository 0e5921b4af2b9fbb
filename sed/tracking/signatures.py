"""What a served model takes and returns."""

from typing import cast

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array, Map, Object, Property

# MLflow turns a list into a table with the one column 0, and drops every column that the signature lacks.
LIST_COLUMN = 0

_FILE_COLUMNS = [ColSpec("binary", cast(str, LIST_COLUMN), required=False), ColSpec("binary", "audio", required=False)]
_COMMON_OUTPUTS = [ColSpec("double", "seconds"), ColSpec("string", "model_version")]
_ONSET = [
    Property("label", DataType.string),
    Property("onset", DataType.double),
    Property("confidence", DataType.double, required=False),
]

DETECTOR_SIGNATURE = ModelSignature(
    inputs=Schema([*_FILE_COLUMNS, *(ColSpec("string", name, required=False) for name in ("pcm", "state"))]),
    outputs=Schema(
        [
            ColSpec(Array(Object([*_ONSET, Property("offset", DataType.double)])), "events"),
            ColSpec(Array(Object(_ONSET)), "onsets", required=False),
            ColSpec("string", "state", required=False),
            *_COMMON_OUTPUTS,
        ]
    ),
    params=ParamSchema(
        [
            *(ParamSpec(name, "double", -1.0) for name in ("threshold", "release", "min_length", "min_gap")),
            ParamSpec("thresholds", "string", ""),
            *(ParamSpec(name, "long", default) for name, default in (("channel", 0), ("rate", 0), ("channels", 1))),
            ParamSpec("end", "boolean", False),
        ]
    ),
)
CLASSIFIER_SIGNATURE = ModelSignature(
    inputs=Schema([*_FILE_COLUMNS]),
    outputs=Schema(
        [
            ColSpec("string", "label"),
            ColSpec("double", "confidence"),
            ColSpec(Map(DataType.double), "probabilities"),
            *_COMMON_OUTPUTS,
        ]
    ),
)
