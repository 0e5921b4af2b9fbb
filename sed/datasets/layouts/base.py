"""The interface of a layout."""

from collections.abc import Callable
from dataclasses import dataclass

from sed.datasets.inventory import Inventory
from sed.datasets.labels import DatasetLabels


@dataclass(frozen=True)
class Layout:
    """One convention for labelling the audio files in a directory.

    Attributes:
        recognizes: Returns whether DATA uses the convention. `--layout` skips this test.
        read: Adds the labels, notes and problems. Either function may raise `SedError` to refuse DATA.
        is_exclusive: Whether it describes all of DATA, and so combines with no other layout.
    """

    recognizes: Callable[[Inventory], bool]
    read: Callable[[Inventory, DatasetLabels], None]
    is_exclusive: bool = False
