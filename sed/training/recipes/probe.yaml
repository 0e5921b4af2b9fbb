# A classifier on a frozen pretrained encoder: ridge regression on the mean and the deviation of its embeddings.
task: classification
network: probe
features: encoder
encoder: whisper-base
