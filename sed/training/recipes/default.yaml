# An LDNN with causal convolutions on log-mel spectra of augmented mixtures. Every other setting has its default.
task: detection
network: ldnn

# Applied with `--from`. A recipe does not inherit this section from its base.
fine_tuning:
  min_hours: 1
  hours: 4
  epochs: 2
  learning_rate: 0.0015
  batch_size: 8
