"""Head-related impulse responses (HRIRs): measured ones from a SOFA file, or those of a spherical head model."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np

from sed.audio.samples import check_layout
from sed.errors import SedError

MAX_SECONDS = 10
_MAX_VALUES = 250_000_000
_ELEVATION_BAND = 0.5  # degrees within which measurements count as one ring


@dataclass(frozen=True)
class HrirSet:
    """`responses` is float32 (directions, 2, taps), left ear first; `azimuths` are degrees to the left."""

    azimuths: np.ndarray
    responses: np.ndarray

    def compute_angle_errors(self, azimuth: float) -> np.ndarray:
        """Return the angle in degrees from each direction to `azimuth`."""
        return np.abs((self.azimuths - azimuth + 180) % 360 - 180)

    def get_response(self, azimuth: float) -> np.ndarray:
        """Return the (2, taps) of the direction nearest to `azimuth`."""
        return self.responses[np.argmin(self.compute_angle_errors(azimuth))]


def load_hrirs(path: Path | None, sample_rate: int) -> HrirSet:
    """Return the horizontal HRIRs of a SOFA file at `sample_rate` Hz, or a spherical head's if `path` is None.

    Raises:
        SedError: If the file is missing or invalid.
    """
    if path is None:
        return _model_sphere(sample_rate)
    if not path.is_file():
        raise SedError(f"{path}: no such file")
    try:
        with h5py.File(path, "r") as sofa:
            return _read_sofa(sofa, sample_rate)
    except (OSError, KeyError, ValueError, IndexError, SedError) as error:
        raise SedError(f"{path}: not a usable SOFA file: {error}") from None


def _model_sphere(sample_rate: int) -> HrirSet:
    """Return the model of Brown and Duda (1998): a delay around a sphere, and a shelving filter for its shadow."""
    azimuths, taps = np.arange(0, 360, 0.5), 2 * round(0.002 * sample_rate)
    transit = 0.0875 / 343
    incidence = np.arccos(np.sin(np.radians(azimuths))[:, None] * [1, -1])[..., None]
    delay = transit * np.where(incidence < np.pi / 2, -np.cos(incidence), incidence - np.pi / 2) + 0.001
    shelf = 1.05 + 0.95 * np.cos(incidence * 180 / 150)
    s = 2j * np.pi * np.fft.rfftfreq(taps, 1 / sample_rate)
    spectra = (1 + shelf * s * transit / 2) / (1 + s * transit / 2) * np.exp(-s * delay)
    return HrirSet(azimuths, np.fft.irfft(spectra).astype(np.float32))


def _read_cartesian(variable: h5py.Dataset) -> np.ndarray:
    coordinate_type, values = variable.attrs.get("Type", ""), variable[()].reshape(-1, 3)
    if "spherical" not in str(coordinate_type).lower():
        return values
    azimuth, elevation = np.radians(values[:, :2].T)
    unit = [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
    return np.transpose(unit) * np.where(values[:, 2:] > 0, values[:, 2:], 1)


def _read_sofa(sofa: h5py.File, sample_rate: int) -> HrirSet:
    """Return the measurements nearest to the horizontal plane, relative to the listener's orientation."""
    from scipy.signal import resample_poly

    data = next((sofa[name] for name in ("Data.IR", "Data.Real", "Data.SOS") if name in sofa), None)
    if data is None or data.ndim != 3 or data.shape[1] != 2:
        raise SedError("it must hold one response for each direction and each of two ears")
    if any(isinstance(array, h5py.Dataset) and (array.size or 0) > _MAX_VALUES for array in sofa.values()):
        raise SedError(f"an array in it has more than {_MAX_VALUES:,} values")
    position = _read_cartesian(sofa["SourcePosition"]) - (
        _read_cartesian(sofa["ListenerPosition"]) if "ListenerPosition" in sofa else 0
    )
    view = _read_cartesian(sofa["ListenerView"]) if "ListenerView" in sofa else np.array([[1, 0, 0]])
    x, y, z = np.broadcast_to(position, (len(data), 3)).T
    azimuths = np.degrees(np.arctan2(y, x) - np.arctan2(view[:, 1], view[:, 0]))
    elevations = np.abs(np.degrees(np.arctan2(z, np.hypot(x, y))))
    # Grids without rings have few points near any one elevation: widen the band until every direction has a point.
    sectors = np.round(azimuths / 10).astype(int) % 36
    lowest = np.array([elevations[sectors == sector].min(initial=90) for sector in range(36)])
    ring = np.flatnonzero((elevations <= lowest[sectors] + _ELEVATION_BAND) & (elevations <= elevations.min() + 15))

    responses, rate = _read_impulse_responses(sofa, data, ring)
    check_layout(np.round(rate), 2)
    if not np.isfinite(responses).all() or not responses.any(axis=2).all():
        raise SedError("some of its responses are empty or not numbers")
    delays = np.broadcast_to(sofa["Data.Delay"][()] if "Data.Delay" in sofa else 0, data.shape[:2])[ring]
    delays = np.round(delays - delays.min()).astype(int)
    if responses.shape[2] + delays.max() > MAX_SECONDS * rate:
        raise SedError(f"its responses are longer than {MAX_SECONDS} s")
    delayed = np.pad(responses, ((0, 0), (0, 0), (0, delays.max())))
    for index in np.ndindex(delays.shape):
        delayed[index] = np.roll(delayed[index], delays[index])
    ratio = Fraction(sample_rate, round(rate))
    # Padding for the resampling filter's pre-ringing.
    delayed = np.pad(delayed, ((0, 0), (0, 0), (round(rate / 1000), 0)))
    resampled = resample_poly(delayed, ratio.numerator, ratio.denominator, axis=2)
    return HrirSet(azimuths[ring], (resampled / np.abs(resampled).max()).astype(np.float32))


def _read_impulse_responses(sofa: h5py.File, data: h5py.Dataset, ring: np.ndarray) -> tuple[np.ndarray, float]:
    from scipy.signal import sosfilt, unit_impulse

    if "Data.IR" in sofa:
        return data[ring], float(sofa["Data.SamplingRate"][()].flat[0])
    if "Data.Real" in sofa:
        frequencies, spectra = sofa["N"][()], data[ring] + 1j * sofa["Data.Imag"][ring]
        if frequencies[0] > 0:
            frequencies, spectra = (
                np.append(0, frequencies),
                np.concatenate([np.abs(spectra[..., :1]), spectra], axis=2),
            )
        if not np.allclose(np.diff(frequencies), frequencies[1], rtol=1e-3):
            raise SedError("its frequencies are not evenly spaced")
        return np.fft.irfft(spectra), 2 * float(frequencies[-1])
    sections = data[ring].reshape(2 * len(ring), -1, 6)
    responses = [sosfilt(sos / sos[:, 3:4], unit_impulse(512)) for sos in sections]
    return np.reshape(responses, (len(ring), 2, -1)), float(sofa["Data.SamplingRate"][()].flat[0])
