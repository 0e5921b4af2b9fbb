# Training as in the thesis, at a smaller size: fixed anechoic mixtures, and Adam at a constant rate with an L2 term.
base: default
features: auditory
mixing: scenes
augment: false
scenes_per_master: 6
min_hours: 0
hours: 5
conv_channels: 0
lstm_cells: 160
mlp_layers: 1
keep: 0.7
l2: 0.00005
weight_decay: 0
muon: false
anneal: false
masking: 0
epochs: 12
patience: 3
average: 0.5
space:
  lstm_cells: [64, 256]
  mlp_layers: [0, 2]
  keep: [0.5, 0.9]
  learning_rate: [0.001, 0.008]
  l2: [0, 0.0002]
  conv_channels: null
