"""Downloading checkpoints from the Hugging Face hub."""

import os
from pathlib import Path
from typing import NamedTuple

from sed.errors import SedError
from sed.progress import log_message


class HubSource(NamedTuple):
    """A repository at a revision. `weights_digest` recognizes a copy of it in a local directory."""

    repository: str
    revision: str = "main"
    weights_digest: str = "-"


PRETRAINED_ENCODERS = {
    "whisper-tiny": HubSource("openai/whisper-tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af", "bb6642598e3efd8e"),
    "whisper-base": HubSource("openai/whisper-base", "e37978b90ca9030d5170a5c07aadb050351a65bb", "a6e554636a08fdf8"),
    "whisper-small": HubSource("openai/whisper-small", "973afd24965f72e36ca33b3055d56a652f456b4d", "cada141ad2378281"),
}
_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


def get_hub_source(name: str) -> HubSource:
    """Return the source of a built-in name, or of `OWNER/NAME` or `OWNER/NAME@REVISION`.

    Raises:
        SedError: If `name` has neither form.
    """
    for key, source in PRETRAINED_ENCODERS.items():
        if name in (key, source.repository):
            return source
    repository, _, revision = name.partition("@")
    if repository.count("/") != 1 or repository.startswith((".", "/", "~")) or repository.endswith(".onnx"):
        raise SedError(
            f"{name}: no such encoder; give {', '.join(PRETRAINED_ENCODERS)}, a hub ID such as OWNER/NAME, "
            "a directory, or a .onnx file"
        )
    return HubSource(repository, revision or "main")


def download_checkpoint(source: HubSource) -> Path:
    """Return the checkpoint's directory in the hub's cache, and announce the download if one is needed.

    Raises:
        SedError: If the hub cannot be reached, or does not serve the files.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        paths = [try_to_load_from_cache(source.repository, name, revision=source.revision) for name in _FILES]
        if not all(isinstance(path, str) for path in paths):
            log_message(f"Downloading {source.repository} from huggingface.co, once.")
            paths = [hf_hub_download(source.repository, name, revision=source.revision) for name in _FILES]
    except Exception as error:  # the hub client raises its own errors, its HTTP library's and OSError
        raise SedError(
            f"cannot download {source.repository}: {(str(error) or repr(error)).splitlines()[0]}\n"
            f"Without access to the hub, put {', '.join(_FILES)} in a directory and give `--encoder DIRECTORY`."
        ) from None
    return Path(str(paths[0])).parent
