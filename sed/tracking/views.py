"""A search's ranked trials in the tracking UI: a saved view of the runs, and a table in the search's run."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mlflow.exceptions import MlflowException

from sed.errors import redact_credentials
from sed.files import compute_digest
from sed.tracking.runs import KEY_TAG, Run

_DEFAULT_UI_ADDRESS = "http://127.0.0.1:5000"
_METRIC_COLUMN_WIDTH, _PARAMETER_COLUMN_WIDTH = 125, 110


def save_trial_view(parent: Run, title: str, labels: str, *, metrics: Sequence[str], parameters: Sequence[str]) -> str:
    """Save a view of a search's trials of one label type, sorted by the first of `metrics`, and return its URL.

    For a store without a server, the URL is that of `mlflow ui` on its default port.
    """
    widths = {f"metrics.`{name}`": _METRIC_COLUMN_WIDTH for name in metrics}
    widths |= {f"params.`{name}`": _PARAMETER_COLUMN_WIDTH for name in parameters}
    state = {
        "searchFilter": f"tags.`{KEY_TAG}` = '{parent.key}' and tags.labels = '{labels}'",
        "orderByKey": f"metrics.`{metrics[0]}`",
        "orderByAsc": False,
        "selectedColumns": list(widths),
        "columnOrder": list(widths),
        "columnWidths": widths,
    }
    view = {"name": title, "createdAt": int(time.time() * 1000), "state": json.dumps(state)}
    view_id, experiment_id = compute_digest(parent.key, labels), parent.info.experiment_id
    with suppress(MlflowException):  # no permission to edit the experiment, or more columns than a tag holds
        parent.client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{view_id}", json.dumps(view))
    uri = redact_credentials(parent.client.tracking_uri).rstrip("/")
    address = uri if uri.startswith("http") else _DEFAULT_UI_ADDRESS
    return f"{address}/#/experiments/{experiment_id}/runs?viewStateShareKey={view_id}&workflowType=machine_learning"


def log_tables(run: Run, tables: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
    """Log rows by file name, as artifacts that the UI shows as tables. `log_table` would append to earlier rows."""
    for name, rows in tables.items():
        columns = list(dict.fromkeys(column for row in rows for column in row))
        run.client.log_dict(run.id, {"columns": columns, "data": [[*map(row.get, columns)] for row in rows]}, name)
    run.set_tags({"mlflow.loggedArtifacts": json.dumps([{"path": name, "type": "table"} for name in tables])})
