# A weighted combination of the trained classifiers that `--members` names.
task: classification
network: fusion
