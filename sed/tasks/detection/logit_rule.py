"""Event rules on the scale of logits, on which they are tuned."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sed.inference.model_file import EventRule

MAX_LAG_SECONDS = 0.6


class LogitRule(NamedTuple):
    """An `EventRule` whose levels are logits, with its validation F1."""

    threshold: float
    release: float
    min_gap: float
    min_length: float
    onset_lag: float = 0
    offset_lag: float = 0
    f1: float = np.nan

    def to_event_rule(self, offset: float) -> EventRule:
        """Return the rule for scores that are 0.5 at the logit `offset`."""
        threshold, release = (max(1e-7, round(float(expit(level - offset)), 7)) for level in self[:2])
        lags = {"onset_lag": round(self.onset_lag, 3), "offset_lag": round(self.offset_lag, 3)}
        return EventRule(threshold=threshold, release=release, min_gap=self.min_gap, min_length=self.min_length, **lags)
