# The thesis' features, mixtures, network, search space and schedule.
base: auditory
features: thesis
seconds: 30
cut: false
scenes_per_master: 0
hours: 0
test_masters: 0
stride: 1
lstm_layers: 2
lstm_cells: 251
mlp_cells: 251
epochs: 50
patience: 5
learning_rate: 0.001
average: 0
restarts: 0
batch_length: 1000
space:
  lstm_layers: [1, 4]
  lstm_cells: [50, 1024]
  mlp_layers: [0, 3]
  mlp_cells: [50, 1024]
  keep: [0.25, 0.9]
  learning_rate: [0.0001, 0.01]
  l2: [0, 0.001]
  batch_length: [1000, 4000]
  batch_size: [8, 16, 32, 64]
schedule:
  reduction: 0
  fractions: []
  best: 5
