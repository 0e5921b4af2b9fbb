"""`promote` and `export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from sed.cli.inference import Overwrite
from sed.cli.options import TrackingUri
from sed.errors import SedError


def promote(
    model: Annotated[str, Argument(metavar="NAME", help="A registered model such as sed-block, or a version's URI.")],
    version: Annotated[int | None, Option(min=1, metavar="N", help="Without it, the challenger.")] = None,
    rollback: Annotated[bool, Option("--rollback", metavar=" ", help="Restore the previous champion.")] = False,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why; recorded with the user and the time.")] = None,
    history: Annotated[bool, Option("--history", help="Only list the promotions and rollbacks so far.")] = False,
    tracking_uri: TrackingUri = None,
) -> None:
    """Make a version the champion. The old champion becomes `previous`."""
    if history and (version or rollback or reason):
        raise SedError("`--history` changes nothing, so it takes no `--version`, `--rollback` or `--reason`")
    from sed.api import promoting

    if history:
        for entry in promoting.list_promotions(model, tracking_uri=tracking_uri):
            change = f"{entry.action} from {entry.previous or 'none'} to version {entry.version}"
            print(f"{entry.time}  {entry.user}  {change}: {entry.reason}")
        return
    record = promoting.promote(model, version=version, rollback=rollback, reason=reason, tracking_uri=tracking_uri)
    previous = f"; version {record.previous} is previous" if record.previous else ""
    print(f"{record.name} version {record.version} is champion{previous}.")


def export(
    model: Annotated[str, Argument(metavar="MODEL", help="instant, block, a path, or an MLflow URI.")],
    output: Annotated[Path, Option(metavar="PATH", help="The file or directory to write.")],
    export_format: Annotated[
        Literal["sed", "onnx", "mlflow"] | None,
        Option("--format", help="A model file; the network alone, as for a .onnx path; or a directory to serve."),
    ] = None,
    overwrite: Overwrite = False,
    tracking_uri: TrackingUri = None,
) -> None:
    """Export a model for use on another machine."""
    from sed.api.exporting import export_model

    path = export_model(model, output, format=export_format, overwrite=overwrite, tracking_uri=tracking_uri)
    print(f"Wrote {path}")
