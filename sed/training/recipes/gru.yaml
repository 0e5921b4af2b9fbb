# The bidirectional GRU of Li et al. (2017).
task: classification
network: gru
features: logmel60
layers: 1
width: 512
keep: 0.6
segment: 1
epochs: 4
batch_size: 64
masking: 0
