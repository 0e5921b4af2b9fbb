# A sparse logistic regression per class, on block statistics.
base: auditory
network: lasso
stride: 17
l1: 0.0001
l2: 0
batch_length: 1020
bfloat16: false
epochs: 6
patience: 6
anneal: true
average: 0
space:
  learning_rate: [0.001, 0.01]
  l2: null
