# One Gaussian mixture per class, as in Li et al. (2017).
task: classification
network: gmm
features: mfcc
