# The frame-level DNN of Li et al. (2017).
task: classification
network: dnn
features: mfcc
layers: 4
width: 256
keep: 0.8
segment: 0.1
epochs: 4
batch_size: 256
masking: 0
muon: false
