# I-vectors, as in Li et al. (2017).
task: classification
network: ivector
features: mfcc
components: 256
