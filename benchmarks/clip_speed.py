"""Clip features against librosa, and mixtures against scikit-learn, on ESC-50 and one core.

pip install librosa
"""

import time

import librosa
import numpy as np
import soundfile
from common import DATA, print_title, time_fastest
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import sed
from sed.inference.gaussian_mixtures import MixtureScorer
from sed.networks.gmm import TOLERANCE, VARIANCE_FLOOR, fit_mixture


def compute_librosa_log_mel(samples: np.ndarray, bands: int, size: int, hop: int) -> np.ndarray:
    powers = librosa.feature.melspectrogram(y=samples, sr=16000, n_fft=size, hop_length=hop, n_mels=bands)
    return librosa.power_to_db(powers, ref=np.max, amin=1e-30)


def compute_librosa_mfcc(samples: np.ndarray) -> np.ndarray:
    values = librosa.feature.mfcc(S=compute_librosa_log_mel(samples, 40, 320, 160), n_mfcc=24)[1:]
    return np.vstack([values, librosa.feature.delta(values[:18]), librosa.feature.delta(values[:20], order=2)])


PEER_FUNCTIONS = {
    "mfcc": compute_librosa_mfcc,
    "logmel60": lambda samples: compute_librosa_log_mel(samples, 60, 640, 320),
    "logmel200": lambda samples: compute_librosa_log_mel(samples, 200, 1024, 320),
}


def time_features(clips: list[np.ndarray]) -> None:
    for name, peer_result in PEER_FUNCTIONS.items():

        def sedlab_result(samples: np.ndarray, name: str = name) -> np.ndarray:
            return sed.features.extract(samples, 16000, name)

        difference = max(np.abs(sedlab_result(clip) - peer_result(clip).T).max() for clip in clips[::10])
        sedlab_value, peer_value = (
            time_fastest(lambda f=f: [len(f(clip)) for clip in clips], 2) for f in (sedlab_result, peer_result)
        )
        print(
            f"{name:10} {sedlab_value:.2f} s, {peer_value / sedlab_value:.1f}x librosa; "
            f"differs by at most {difference:.0e} dB"
        )


def time_mixtures(classes: list[np.ndarray]) -> None:
    seconds, likelihoods = np.zeros(2), np.zeros(2)
    for frames in classes:
        started = time.perf_counter()
        sedlab_result = fit_mixture(frames, 16, np.random.default_rng(0))
        middle = time.perf_counter()
        settings = {"reg_covar": VARIANCE_FLOOR, "tol": TOLERANCE, "init_params": "k-means++", "random_state": 0}
        peer_result = GaussianMixture(16, covariance_type="diag", **settings).fit(frames)
        seconds += middle - started, time.perf_counter() - middle
        likelihoods += MixtureScorer(sedlab_result._asdict() | {"classes": [1]})(frames)[0], peer_result.score(frames)
    sedlab_value, peer_value = likelihoods / len(classes)
    print(f"50 mixtures: {seconds[0]:.1f} s, {seconds[1] / seconds[0]:.1f}x scikit-learn")
    print(f"log-likelihood a frame {sedlab_value:.2f}, against {peer_value:.2f}")


if __name__ == "__main__":
    print_title("Clip features and mixtures")
    paths = sorted((DATA / "esc50" / "audio").iterdir(), key=lambda path: path.stem.split("-")[-1])
    clips = [soundfile.read(path, dtype="float32")[0] for path in paths]
    with threadpool_limits(1):
        time_features(clips)
        frames = np.array([sed.features.extract(clip, 16000, "mfcc") for clip in clips]).reshape(50, -1, 61)
        time_mixtures(list((frames - frames.mean(axis=(0, 1))) / frames.std(axis=(0, 1))))
