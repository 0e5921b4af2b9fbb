"""Mixture specifications, HRIRs, augmentation, rendering and frame labels."""
