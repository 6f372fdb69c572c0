"""Column profiles and the detection of data-quality problems."""
