"""Opening MLflow's store."""

import logging
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy import Engine, NullPool, create_engine

from sed.databases import (
    check_database_url,
    create_database_once,
    get_sqlite_path,
    resolve_database_url,
    translate_database_errors,
)
from sed.errors import SedError, redact_credentials

# It prints a traceback for each database error, which it also raises.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)


@contextmanager
def translate_mlflow_errors() -> Iterator[None]:
    """Convert `MlflowException` to a `SedError` without credentials."""
    try:
        yield
    except MlflowException as error:
        raise SedError(f"MLflow: {redact_credentials(str(error.message).splitlines()[0])}") from None


def get_artifact_root(uri: str) -> str | None:
    """Return the URI of `mlruns` beside an SQLite store, or None for any other store."""
    return path.with_name("mlruns").as_uri() if (path := get_sqlite_path(uri)) else None


def _create_schema(url: str) -> Engine:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    return SqlAlchemyStore(url, get_artifact_root(url)).engine


def resolve_tracking_uri(uri: str | None) -> str:
    """Return `uri`, or else the one that is set for MLflow, or else `mlflow.db` in the current directory."""
    uri = uri or (mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else "sqlite:///mlflow.db")
    if "://" not in uri and not uri.startswith("databricks"):
        raise SedError(f"{uri}: a tracking URI is a URL, such as sqlite:///mlflow.db or http://127.0.0.1:5000")
    with translate_database_errors(uri):
        return resolve_database_url(uri)


def create_client(uri: str | None, *, create: bool = True) -> MlflowClient:
    """Connect to a store. Raises `SedError` if it is unreachable, or is a missing file and `create` is false."""
    uri = resolve_tracking_uri(uri)
    if (path := get_sqlite_path(uri)) and not create and not path.exists():
        raise SedError(f"{path}: there is no MLflow store here; change to its directory, or set MLFLOW_TRACKING_URI")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # by default, a dead server blocks for minutes
    with translate_mlflow_errors(), translate_database_errors(uri):
        create_database_once(uri, _create_schema)
        if uri.startswith(("postgresql", "mysql", "mssql")):  # MLflow would try a wrong password for minutes
            check_database_url(uri)
            create_engine(uri, poolclass=NullPool).connect().close()
        client = MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)
        client.search_experiments(max_results=1)
    return client


def get_store_identity(client: MlflowClient) -> str:
    """Return an identifier that does not depend on the URI, and changes if the store is recreated."""
    first = client.search_experiments(ViewType.ALL, 1, order_by=["creation_time ASC"])
    return (
        f"made {datetime.fromtimestamp((first[0].creation_time or 0) / 1000, UTC):%F %T.%f} UTC" if first else "empty"
    )


def format_ui_command(client: MlflowClient) -> str:
    """Return a server's address, or else a command that starts the UI even if the environment is not activated."""
    if (uri := redact_credentials(client.tracking_uri)).startswith("http"):
        return uri
    program = "mlflow" if shutil.which("mlflow") else str(Path(sys.executable).with_name("mlflow"))
    return "MLFLOW_DISABLE_TELEMETRY=true " + shlex.join([program, "ui", "--backend-store-uri", uri])
