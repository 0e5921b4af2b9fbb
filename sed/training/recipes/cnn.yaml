# The CNN of Li et al. (2017).
task: classification
network: cnn
features: logmel60
keep: 0.7
segment: 1.5
epochs: 8
batch_size: 32
masking: 0
learning_rate: 0.006
