"""A stream's state as a token that a client carries between requests: plain arrays and a checksum."""

import base64
import hashlib

import numpy as np
import safetensors.numpy

from sed.errors import SedError
from sed.inference.stream import Stream

MAX_CHARACTERS = 64 << 20
_CHECKSUM_BYTES = 16
_MAX_BUFFER_ROWS = 1 << 22


def _compute_checksum(stream: Stream, fingerprint: str, payload: bytes) -> bytes:
    """Detects corruption and tokens of other streams. It is no secret, so the arrays are validated too."""
    context = f"{fingerprint} {stream.rate} {stream.channels} {stream.channel}".encode()
    return hashlib.sha256(context + payload).digest()[:_CHECKSUM_BYTES]


def serialize_stream_state(stream: Stream, fingerprint: str) -> str:
    """Return the token of a stream whose detector has this `fingerprint`."""
    arrays = {
        f"{stage}.{name}": np.ascontiguousarray(values)
        for stage, state in stream.state.items()
        for name, values in state.items()
    }
    payload = safetensors.numpy.save(arrays)
    return base64.b64encode(_compute_checksum(stream, fingerprint, payload) + payload).decode()


def restore_stream_state(stream: Stream, token: str, fingerprint: str) -> None:
    """Make a new `stream` continue from a token.

    Raises:
        SedError: If the token is corrupt, or belongs to another model, rate or channel count.
    """
    try:
        content = base64.b64decode(token if len(token) <= MAX_CHARACTERS else "", validate=True)
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _compute_checksum(stream, fingerprint, payload):
            raise ValueError("wrong checksum")
        arrays = safetensors.numpy.load(payload)
        for stage, state in stream.state.items():
            for name, initial in state.items():
                state[name] = _validate_array(arrays[f"{stage}.{name}"], initial).copy()
    except ValueError, KeyError, TypeError, safetensors.SafetensorError:
        raise SedError("the state is damaged, or is from another model, rate or number of channels") from None


def _validate_array(values: np.ndarray, initial: np.ndarray) -> np.ndarray:
    """Return `values` if they can replace `initial`. Only buffers, which start empty, may change their length."""
    has_valid_length = len(values) == len(initial) if len(initial) else len(values) < _MAX_BUFFER_ROWS
    if not has_valid_length or values.dtype != initial.dtype or values.shape[1:] != initial.shape[1:]:
        raise ValueError("wrong shape or type")
    if not np.isfinite(values).all() or (values.dtype.kind == "i" and values.min() < -1):
        raise ValueError("values out of range")
    return values
