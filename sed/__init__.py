"""sedlab: sound event detection and classification. Start with `sed.load` or `sed.train`.

Each command has a function here. Names are imported on first use, so `import sed` loads no library.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sed.errors import SedError as SedError

if TYPE_CHECKING:
    from sed import features as features
    from sed.annotations.events import Event as Event
    from sed.api.calibrating import CalibrationResult as CalibrationResult
    from sed.api.calibrating import calibrate as calibrate
    from sed.api.checking import CheckResult as CheckResult
    from sed.api.checking import check as check
    from sed.api.classifying import ClassificationResult as ClassificationResult
    from sed.api.classifying import classify as classify
    from sed.api.demo import DemoResult as DemoResult
    from sed.api.demo import demo as demo
    from sed.api.detecting import DetectionResult as DetectionResult
    from sed.api.detecting import detect as detect
    from sed.api.embedding import EmbeddingResult as EmbeddingResult
    from sed.api.embedding import embed as embed
    from sed.api.evaluation import EvaluationResult as EvaluationResult
    from sed.api.evaluation import evaluate as evaluate
    from sed.api.exporting import export_model as export_model
    from sed.api.finding import FindResult as FindResult
    from sed.api.finding import find as find
    from sed.api.loading import load as load
    from sed.api.preparing import prepare as prepare
    from sed.api.promoting import list_promotions as list_promotions
    from sed.api.promoting import promote as promote
    from sed.api.rendering import RenderResult as RenderResult
    from sed.api.rendering import render as render
    from sed.api.requests import TrainingResult as TrainingResult
    from sed.api.reviewing import ReviewResult as ReviewResult
    from sed.api.reviewing import review as review
    from sed.api.scoring import ScoreResult as ScoreResult
    from sed.api.scoring import score as score
    from sed.api.searching import SearchResult as SearchResult
    from sed.api.searching import search as search
    from sed.api.summarizing import SummaryResult as SummaryResult
    from sed.api.summarizing import summarize as summarize
    from sed.api.training import train as train
    from sed.inference.classifier import Classifier as Classifier
    from sed.inference.classifier import Prediction as Prediction
    from sed.inference.detector import Detector as Detector
    from sed.inference.detector import Scores as Scores
    from sed.inference.stream import Stream as Stream
    from sed.tracking.policy import Decision as Decision
    from sed.tracking.promotion import PromotionRecord as PromotionRecord

__version__ = "0.1.0"

# A new name also needs an import above, for type checkers.
_NAMES_BY_MODULE = {
    "annotations.events": ["Event"],
    "api.calibrating": ["calibrate", "CalibrationResult"],
    "api.checking": ["check", "CheckResult"],
    "api.classifying": ["classify", "ClassificationResult"],
    "api.demo": ["demo", "DemoResult"],
    "api.detecting": ["detect", "DetectionResult"],
    "api.embedding": ["embed", "EmbeddingResult"],
    "api.evaluation": ["evaluate", "EvaluationResult"],
    "api.exporting": ["export_model"],
    "api.finding": ["find", "FindResult"],
    "api.loading": ["load"],
    "api.preparing": ["prepare"],
    "api.promoting": ["promote", "list_promotions"],
    "api.rendering": ["render", "RenderResult"],
    "api.requests": ["TrainingResult"],
    "api.reviewing": ["review", "ReviewResult"],
    "api.scoring": ["score", "ScoreResult"],
    "api.searching": ["search", "SearchResult"],
    "api.summarizing": ["summarize", "SummaryResult"],
    "api.training": ["train"],
    "inference.classifier": ["Classifier", "Prediction"],
    "inference.detector": ["Detector", "Scores"],
    "inference.stream": ["Stream"],
    "tracking.policy": ["Decision"],
    "tracking.promotion": ["PromotionRecord"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = ["SedError", "features", *_MODULES]


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Keep the import of a subpackage, such as `sed.search`, from replacing the function of that name."""
        if name not in _MODULES or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package


def __getattr__(name: str) -> Any:
    if name == "features":
        return import_module("sed.features")
    if name in _MODULES:
        return getattr(import_module(f"sed.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'sed' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
