"""`check`, and the options that say how a data set is read."""

from typing import Annotated

from typer import Exit, Option

from sed.cli.options import Data, RecipeName
from sed.progress import log_message

LayoutName = Annotated[
    str | None,
    Option(
        "--layout",
        metavar="NAME",
        help="One or more of class-directories, event-tables, tag-tables and backgrounds, separated by commas, or "
        "clip-table; without it, the layouts that recognize DATA.",
    ),
]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The header of the tables' label column.")]
FileColumn = Annotated[str | None, Option(metavar="NAME", help="The header of the tables' column of file names.")]


def check(
    data: Data,
    recipe: RecipeName = "default",
    layout: LayoutName = None,
    label_column: LabelColumn = None,
    file_column: FileColumn = None,
) -> None:
    """Report the contents of a directory, a table or a prepared set, and list every problem."""
    from sed.api import checking

    result = checking.check(data, recipe=recipe, layout=layout, label_column=label_column, file_column=file_column)
    print(*result.format_lines(), sep="\n", flush=True)
    for problem in result.problems:
        log_message(f"error: {problem}")
    print(f"{len(result.problems) or 'No'} problem{'s' * (len(result.problems) != 1)}.")
    raise Exit(1 if result.problems else 0)
