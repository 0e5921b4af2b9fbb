# A detector on a frozen pretrained encoder: a temporal convolutional network, and a ridge regression that gates it.
task: detection
network: gated_tcn
features: encoder
encoder: whisper-base
mixing: overlay
seconds: 6
scenes_per_master: 4
min_hours: 0.1
hours: 3
positive_weight: 4
boundary_weight: 6
epochs: 4
batch_size: 32
batch_length: 64
restarts: 0.02
masking: 0
