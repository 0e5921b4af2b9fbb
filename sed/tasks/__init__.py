"""Detection and classification: batches, loss, calibration and evaluation."""
