"""Messages and progress bars on stderr. Bars show only on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def create_progress() -> Progress:
    """Return a transient progress display on stderr, which is disabled unless stderr is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


def track_progress[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `items` while a progress bar counts them up to `total`."""
    with create_progress() as progress:
        yield from progress.track(items, total=total, description=description)


def log_message(text: str) -> None:
    """Print `text` on stderr; stdout is reserved for the command's result."""
    print(text, file=sys.stderr, flush=True)
