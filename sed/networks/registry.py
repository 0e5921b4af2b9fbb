"""Look-up of networks by name.

A network is a module whose attribute `CONFIG` is a subclass of `NetworkConfig`. It is either `sed.networks.NAME`, or
the entry point NAME in the group `sedlab.networks` of any installed package.
"""

import os
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import iter_modules

from sed import networks
from sed.errors import SedError
from sed.networks.config import NetworkConfig

# Read when torch is imported. By default an OpenMP thread spins for milliseconds at a barrier, so two trainings that
# share cores nearly stall. A much lower count slows a single training.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")

ENTRY_POINT_GROUP = "sedlab.networks"


def _list_builtin_modules() -> dict[str, str]:
    return {module.name: f"{networks.__name__}.{module.name}" for module in iter_modules(networks.__path__)}


def _list_plugin_modules() -> dict[str, str]:
    return {entry.name: entry.module for entry in entry_points(group=ENTRY_POINT_GROUP)}


def load_network_configs() -> dict[str, type[NetworkConfig]]:
    """Import every network, and return the config classes by name."""
    modules = {name: import_module(path) for name, path in (_list_plugin_modules() | _list_builtin_modules()).items()}
    return {name: module.CONFIG for name, module in modules.items() if hasattr(module, "CONFIG")}


def load_network_config(name: str) -> type[NetworkConfig]:
    """Import the network `name` alone, and return its config class.

    Raises:
        SedError: If there is no such network.
    """
    path = _list_builtin_modules().get(name) or _list_plugin_modules().get(name)
    if path and hasattr(module := import_module(path), "CONFIG"):
        return module.CONFIG
    raise SedError(f"there is no network {name!r}, only {', '.join(sorted(load_network_configs()))}")
