"""A model's card, in the Markdown that the UI shows as a description."""

import re
from collections.abc import Sequence
from itertools import accumulate

from sed.errors import format_name_list
from sed.inference.model_file import AnyModel
from sed.tasks.registry import get_task
from sed.tracking.runs import MAX_TEXT_LENGTH


def escape_markdown(text: object) -> str:
    """Return `text` on one line, with markup characters as character references."""
    return re.sub(
        r"[\\`*\[\]<>|&#!~]|(?<!\w)_|_(?!\w)", lambda match: f"&#{ord(match[0])};", " ".join(str(text).split())
    )


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]], max_length: int) -> str:
    """Return a Markdown table of at most `max_length` characters. Rows that do not fit are counted below it."""

    def format_row(cells: Sequence[object]) -> str:
        texts = (f"{cell:.3g}" if isinstance(cell, float) else "" if cell is None else cell for cell in cells)
        return f"| {'&emsp;| '.join(map(escape_markdown, texts))} |\n"  # the UI gives cells no padding

    lines = [format_row(header), "|---" * len(header) + "|\n", *map(format_row, rows)]
    line_count = sum(length <= max_length - 30 for length in accumulate(map(len, lines)))
    omitted = f"\n{min(len(rows), len(lines) - line_count)} more rows are omitted." if line_count < len(lines) else ""
    return "".join(lines[:line_count]) + omitted


def format_model_card(model: AnyModel) -> str:
    """Return the classes, the data, each class's validation results and the terms, within MLflow's length limit."""
    info, provenance, task = model.info, model.info.provenance, get_task(model.info.labels)
    metrics = ", ".join(f"`{name}` {value:.3f}" for name, value in task.get_metrics(model).items())
    data = f"{escape_markdown(provenance['bank'])}{' (synthetic sounds)' if provenance['synthetic'] else ''}"
    items = [
        f"**Classes ({len(info.classes)}):** {escape_markdown(format_name_list(info.classes, 20))[:800]}",
        f"**Data:** {data[:300]}, with the fingerprints `{provenance['training_data']}` (training) and "
        f"`{provenance['validation_data']}` (validation)",
        f"**Validation:** {metrics}. These data also selected the model, so test it with `sedlab evaluate`.",
        f"**Terms:** {escape_markdown(' '.join(['Those of its training data apply.', *task.list_terms(model)]))}",
    ]
    if undetected := provenance.get("undetected_classes"):
        items.append(f"**Does not detect:** {escape_markdown(format_name_list(undetected, 10))[:400]}")
    title = f"{task.describe_model(info.labels)}; network `{provenance['recipe']['network']}`."
    summary = "\n".join([f"{title}\n", *(f"- {item}" for item in items), "\n"])
    return summary + format_table(*task.tabulate_classes(model), MAX_TEXT_LENGTH - len(summary))
