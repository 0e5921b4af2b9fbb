"""The `summarize` command."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from sed.cli.inference import Overwrite, TimeSource
from sed.progress import log_message


def summarize(
    events: Annotated[Path, Argument(metavar="EVENTS", help="An event table, or a directory of them.")],
    by: Annotated[
        Literal["hour", "day", "hour-of-day", "file"], Option(metavar="PERIOD", help="hour, day, hour-of-day or file.")
    ] = "hour",
    audio: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="The recordings that were analyzed; repeatable. Without it, those of `detect`."),
    ] = None,
    output: Annotated[str | None, Option(metavar="FILE", help="Write the table to a .tsv or .csv.")] = None,
    plot: Annotated[str | None, Option(metavar="FILE", help="Plot to a .png, .svg or .pdf.")] = None,
    overwrite: Overwrite = False,
    time_zone: Annotated[
        str | None, Option(metavar="ZONE", help="Such as Europe/Berlin or +02:00; without it, the recordings' zone.")
    ] = None,
    time_source: TimeSource = None,
    layout: Annotated[str | None, Option(metavar="NAME", help="The format of EVENTS, as for `score`.")] = None,
    label_column: Annotated[str | None, Option(metavar="NAME", help="The header of the label column.")] = None,
    file_column: Annotated[str | None, Option(metavar="NAME", help="The header of the file column.")] = None,
) -> None:
    """Count events and their duration by hour, day or file, per hour recorded."""
    from sed.api import summarizing

    result = summarizing.summarize(
        events,
        by=by,
        audio=audio,
        output=sys.stdout if output in (None, "-") else output,
        plot=plot,
        overwrite=overwrite,
        time_zone=time_zone,
        time_source=time_source,
        layout=layout,
        label_column=label_column,
        file_column=file_column,
    )
    zone = "" if by == "file" else f" Time zone: {result.time_zone or 'not stated by the recordings'}."
    log_message(f"Recordings: {result.recording_count}, of which {result.empty_recording_count} without events.{zone}")
    raise Exit(1 if result.errors else 0)
