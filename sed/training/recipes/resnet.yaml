# A residual network on augmented log-mel spectra.
task: classification
network: resnet
features: logmel60
augment: true
masking: 0.2
epochs: 60
batch_size: 32
keep: 0.8
weight_decay: 0.1
learning_rate: 0.005
