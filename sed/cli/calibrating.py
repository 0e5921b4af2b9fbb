"""`calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sed.cli.checking import FileColumn, LabelColumn, LayoutName
from sed.cli.options import TrackingUri
from sed.progress import log_message


def calibrate(
    data: Annotated[Path, Argument(metavar="DATA", help="Labelled recordings, or a directory of backgrounds.")],
    model: Annotated[str, Option("--model", metavar="MODEL", help="instant, block, a path, or an MLflow URI.")],
    max_false_alarms: Annotated[float, Option(min=0, metavar="PER_HOUR", help="The budget of all classes together.")],
    output: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    layout: LayoutName = None,
    label_column: LabelColumn = None,
    file_column: FileColumn = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Set a detector's thresholds for a budget of false alarms on your recordings."""
    from sed.api import calibrating

    result = calibrating.calibrate(
        data,
        model,
        max_false_alarms=max_false_alarms,
        output=output,
        layout=layout,
        label_column=label_column,
        file_column=file_column,
        tracking_uri=tracking_uri,
    )
    for note in result.notes:
        log_message(note)
    width = max(map(len, ["class", *result.classes]))
    print(f"{'class':{width}}  threshold was        is    hits  misses  false alarms an hour")
    for label, counts in result.classes.items():
        rate = f"{counts.false_alarms / counts.hours:.1f}" if counts.hours else "undefined"
        thresholds = f"{counts.previous_threshold:13.6f}  {counts.threshold:8.6f}"
        print(f"{label:{width}}  {thresholds}  {counts.hits:6}  {counts.misses:6}  {rate:>20}")
    print(f"Wrote {output}")
