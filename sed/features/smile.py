"""openSMILE's ComParE 2016 functionals over windows of 100 ms."""

import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from sed.errors import SedError

_LOCK = threading.Lock()
_MIN_SECONDS = 0.25  # seconds that give a first window


def check_installed() -> None:
    """Raise `SedError` if openSMILE is not installed."""
    if not find_spec("opensmile"):
        raise SedError(
            "these features need openSMILE, whose licence forbids commercial use; install sedlab with its `smile` extra"
        )


@cache
def _create_extractor() -> Any:
    check_installed()
    import opensmile

    windows = {"frameModeFunctionalsConf": str(Path(__file__).with_name("smile_windows.conf"))}
    return opensmile.Smile(opensmile.FeatureSet.ComParE_2016, opensmile.FeatureLevel.Functionals, options=windows)


def compute_functionals(samples: np.ndarray, rate: int) -> np.ndarray:
    """Return (windows, 6373) of the loudest channel. arsinh compresses their 20 orders of magnitude."""
    channel = max(samples.T, key=np.var)
    channel = np.resize(channel, max(len(channel), round(_MIN_SECONDS * rate)))
    with _LOCK:
        values = _create_extractor()(channel * (0.9 / max(np.abs(channel).max(), 1e-30)), rate)
    return np.arcsinh(np.nan_to_num(values[0].T))
