"""The time base of the thesis' auditory front end, which its filter design fixes."""

SAMPLE_RATE = 16_000
HOP_LENGTH = 160
