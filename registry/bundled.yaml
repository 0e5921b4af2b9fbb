# The default recipe with more data and a wider front end. README.md has the commands that use it.
hours: 60
scenes_per_master: 60
min_hours: 0
folds: 3
conv_channels: 24
masking: 0.2
weight_decay: 0.1
batch_size: 16
