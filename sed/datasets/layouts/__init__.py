"""The registry of layouts. A layout is one module that defines a `Layout`."""

from sed.annotations.formats import TABLE_FORMATS
from sed.datasets.inventory import Inventory
from sed.datasets.layouts import backgrounds, class_directories, clip_table, event_tables, tag_tables, verdicts
from sed.datasets.layouts.base import Layout
from sed.errors import SedError

# By their name for `--layout`, in the order in which they are read.
LAYOUTS: dict[str, Layout] = {
    "clip-table": clip_table.LAYOUT,
    "event-tables": event_tables.LAYOUT,
    "tag-tables": tag_tables.LAYOUT,
    "class-directories": class_directories.LAYOUT,
    "backgrounds": backgrounds.LAYOUT,
    "verdicts": verdicts.LAYOUT,
}


def select_layouts(inventory: Inventory) -> list[Layout]:
    """Return the layouts that `--layout` names, or the exclusive one that recognizes DATA, or all others that do.

    Raises:
        SedError: If a name is unknown, or several exclusive layouts recognize DATA.
    """
    names = inventory.options.layout_names
    if names and not (inventory.is_named_table and inventory.options.layout in TABLE_FORMATS):
        if unknown := [name for name in names if name not in LAYOUTS]:
            raise SedError(f"--layout {unknown[0]}: the layouts are {', '.join(LAYOUTS)}")
        if backgrounds.has_background_directory(inventory):
            names.append("backgrounds")
        return [layout for name, layout in LAYOUTS.items() if name in names]
    exclusive = [name for name, layout in LAYOUTS.items() if layout.is_exclusive and layout.recognizes(inventory)]
    if len(exclusive) > 1:
        raise SedError(f"{inventory.data}: matches the layouts {' and '.join(exclusive)}; choose one with --layout")
    if exclusive:
        return [LAYOUTS[exclusive[0]]]
    return [layout for layout in LAYOUTS.values() if not layout.is_exclusive and layout.recognizes(inventory)]
