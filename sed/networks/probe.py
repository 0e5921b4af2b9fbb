"""The classifier of the `probe` recipe: ridge regression on the statistics of a clip's pretrained embeddings."""

from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize

from sed.networks.base import ClassifierNetwork
from sed.networks.config import EstimatorConfig, Sampling, SearchSpace, TrainingClips
from sed.networks.embeddings import ALL_LAYERS, EmbeddingLayers, select_layer_slices
from sed.networks.ridge import normalize_rows

_LOGIT_SCALE = 10  # the model's temperature is fitted afterwards
_BATCH_CLIPS = 4096


class ProbeConfig(EstimatorConfig):
    search_space: ClassVar[SearchSpace] = {
        "embedding_layers": (ALL_LAYERS, "1,2,3", "2,3,4", "2,4"),
        "pooling": ("mean", "mean+std"),
        "ridge": (0.02, 1),
    }
    refits_on_validation: ClassVar[bool] = True

    embedding_layers: EmbeddingLayers = ALL_LAYERS
    pooling: Literal["mean", "mean+std"] = Field("mean+std", description="The statistics over time: mean or mean+std.")
    ridge: Annotated[float, Sampling.LOG] = Field(0.15, ge=1e-3, le=1e4, description="The ridge regression's penalty.")

    def fit(self, clips: TrainingClips, rng: np.random.Generator) -> Probe:
        from scipy.linalg import solve

        size = clips.read_frames(clips.indices[0]).shape[1] // 2
        columns = np.r_[*select_layer_slices(self.embedding_layers, size)]
        columns = columns if self.pooling == "mean" else np.concatenate([columns, size + columns])

        def read_inputs(indices: np.ndarray) -> np.ndarray:
            return normalize_rows(np.array([clips.read_frames(index).mean(axis=0)[columns] for index in indices]))

        targets = np.eye(clips.class_count, dtype=np.float32)[clips.labels] - np.float32(1 / clips.class_count)
        if len(targets) <= len(columns):  # the dual problem is the smaller one
            inputs = read_inputs(clips.indices)
            gram = inputs @ inputs.T + self.ridge * np.eye(len(inputs), dtype=np.float32)
            return Probe(columns, solve(gram, targets, assume_a="pos").T @ inputs)
        gram = self.ridge * np.eye(len(columns), dtype=np.float32)
        products = np.zeros((len(columns), clips.class_count), np.float32)
        for start in range(0, len(targets), _BATCH_CLIPS):
            inputs = read_inputs(clips.indices[start : start + _BATCH_CLIPS])
            gram += inputs.T @ inputs
            products += inputs.T @ targets[start : start + _BATCH_CLIPS]
        return Probe(columns, solve(gram, products, assume_a="pos").T)


class Probe(ClassifierNetwork):
    """A linear layer on some normalized `columns` of the mean over frames."""

    columns: Tensor

    def __init__(self, columns: np.ndarray, weight: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("columns", torch.from_numpy(columns))
        self.output = nn.Linear(len(columns), len(weight), bias=False)
        self.output.weight = nn.Parameter(torch.tensor(_LOGIT_SCALE * weight, dtype=torch.float32))

    def forward(self, segments: Tensor) -> Tensor:
        return self.output(normalize(segments.mean(dim=1).index_select(1, self.columns), dim=1))[:, None]


CONFIG = ProbeConfig
