# When a new model version, the challenger, replaces the champion. `--policy FILE` overrides any of these settings.
# Both are scored on the same validation recordings, by networks that were not trained on them. A score is the mean over
# the classes of BAC1 (detectors) or recall (classifiers). Test folds and held-out folds of clips decide nothing.
# A detector that does not detect one of its classes in its own training data is never promoted.

# Near chance: the validation score must cover this fraction of the distance from chance to 1, also without a champion.
min_skill: 0.1

# Noise: the lower end of the paired interval of the gain, at this confidence, must exceed the margin.
confidence: 0.95
margin: 0.0

# Regression: no class may fall by more than this, unless its own interval at this confidence reaches 0.
# With a class_confidence of 0, every such fall counts.
max_class_drop: 0.05
class_confidence: 0.9
allow_removed_classes: false

# A comparison needs this many source recordings, with examples of this fraction of the challenger's classes.
min_recordings: 6
min_class_fraction: 0.75

# A champion trained on synthetic sounds, such as the demo's, is replaced by any usable model trained on real ones.
real_replaces_synthetic: true
