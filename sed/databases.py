"""The SQLAlchemy URLs of MLflow's and Optuna's stores."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Engine, NullPool, create_engine, func, make_url, select
from sqlalchemy.exc import SQLAlchemyError

from sed.errors import SedError, redact_credentials
from sed.files import check_writable, compute_digest, get_cache_directory, write_atomically


def check_database_url(url: str) -> None:
    """Raise `SedError` for a malformed URL, for which the driver's error could show part of the password."""
    with suppress(SQLAlchemyError, ValueError):
        parts = make_url(url)
        if url.startswith("sqlite:") or "@" not in f"{parts.host}{parts.database}":
            return
    raise SedError(
        f"{redact_credentials(url)}: not a database URL, such as sqlite:///my.db; in a password, write @ as %40"
    )


def get_sqlite_path(url: str) -> Path | None:
    """Return the absolute path of the database file, or None if `url` is not an SQLite URL."""
    return Path(make_url(url).database or "").absolute() if url.startswith("sqlite:") else None


def format_sqlite_url(path: Path) -> str:
    """Return the URL of the SQLite file at `path`, with characters such as `%` and `?` escaped."""
    return URL.create("sqlite", database=str(path)).render_as_string()


def resolve_database_url(url: str) -> str:
    """Return an SQLite URL with an absolute, escaped path, and any other URL unchanged.

    `sqlite:///$PWD/mlflow.db` is unescaped. If its directory exists only as written, the path is taken literally.
    """
    if (path := get_sqlite_path(url)) is None:
        return url
    literal_path = Path(url.removeprefix("sqlite:///"))
    directory = str(literal_path.parent)
    if literal_path.parent.is_dir() and ("?" in directory or ("%" in directory and not path.parent.is_dir())):
        return format_sqlite_url(literal_path.absolute())
    return make_url(url).set(database=str(path)).render_as_string()


@contextmanager
def translate_database_errors(url: str, *other_types: type[Exception]) -> Iterator[None]:
    """Convert SQLAlchemy's errors, a missing driver and `other_types` to a `SedError` without credentials."""
    error_types: tuple[type[Exception], ...] = (SQLAlchemyError, ImportError, *other_types)
    try:
        yield
    except error_types as error:
        inner = error.__cause__ or error
        cause = str(getattr(inner, "orig", inner)).strip().splitlines()[0]
        raise SedError(
            f"{redact_credentials(url)}: cannot use this database: {cause.replace(url, redact_credentials(url))}"
        ) from None


def create_database_once(url: str, create: Callable[[str], Engine]) -> None:
    """Create a missing SQLite database atomically: in MLflow and Optuna, a race or a kill corrupts a new schema."""
    if (path := get_sqlite_path(url)) is None or path.is_file():
        return
    check_writable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            with write_atomically(path) as partial:
                create(format_sqlite_url(partial)).dispose()


@contextmanager
def acquire_database_lock(url: str, name: str, *, busy: str | None) -> Iterator[None]:
    """Hold a lock that is released when this process ends.

    If another process holds it, raise `SedError(busy)`, or wait if `busy` is None.

    PostgreSQL uses an advisory lock, which covers all machines. Other databases use a local lock file.
    """
    if make_url(url).get_backend_name() == "postgresql":
        lock = func.pg_try_advisory_lock if busy else func.pg_advisory_lock
        with create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
            if connection.scalar(select(lock(int(compute_digest(name), 16) >> 1))) is False:
                raise SedError(busy)
            yield
        return
    base_path = get_sqlite_path(url) or get_cache_directory() / compute_digest(redact_credentials(url))
    try:
        file_lock = FileLock(base_path.with_name(f".{base_path.name}.{compute_digest(name)}.lock")).acquire(
            blocking=not busy
        )
    except Timeout:
        raise SedError(busy) from None
    with file_lock:
        yield
