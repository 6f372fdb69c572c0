"""Evaluation of imputations: method comparison, convergence, sensitivity and audits."""
