"""Imputation of time series: a seasonal vector autoregression and Markov chains on a regular grid."""
