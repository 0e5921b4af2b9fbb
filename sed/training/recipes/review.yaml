# A shorter `transfer` for the rounds of `sedlab review`. Small batches give a few verdicts enough optimizer steps.
base: transfer
scenes_per_master: 2
min_hours: 0.03
batch_size: 8
