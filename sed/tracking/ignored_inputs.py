"""Finding out which parameters and columns of a request MLflow has discarded.

MLflow removes whatever the model's signature lacks before it calls `predict`, and reports that only in its log.
"""

import logging
from contextvars import ContextVar

from mlflow.pyfunc.context import get_prediction_context

from sed.errors import SedError

# MLflow's context of the prediction during which a warning was logged, and the warning.
_parameter_warning = ContextVar[tuple[object, str]]("parameter_warning")
_column_warning = ContextVar[tuple[object, str]]("column_warning")


def _capture_warning(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if "Unrecognized params" in message or "Ignoring provided params" in message:
        _parameter_warning.set((get_prediction_context(), message))
    elif "Found extra inputs" in message:
        _column_warning.set((get_prediction_context(), message))
    return True


def watch_ignored_inputs() -> None:
    """Start capturing MLflow's warnings about discarded inputs. Repeated calls have no further effect."""
    logger = logging.getLogger("mlflow.models.utils")
    logger.setLevel(min(logger.getEffectiveLevel(), logging.WARNING))
    logger.addFilter(_capture_warning)


def check_no_ignored_inputs(*, allow_extra_columns: bool) -> None:
    """Raise `SedError` if MLflow discarded a parameter or a column of the current prediction."""
    for variable, subject, advice in [
        (_parameter_warning, "unknown parameter", "see the model's signature for its parameters"),
        (_column_warning, "unknown column", "a row holds `audio`, or `pcm` and `state`"),
    ]:
        context, message = variable.get((None, ""))
        if (
            message
            and context is get_prediction_context()
            and not (variable is _column_warning and allow_extra_columns)
        ):
            names = message[message.find("[") + 1 : message.find("]")]
            raise SedError(f"{subject} {names}; {advice}")
