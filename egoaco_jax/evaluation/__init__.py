"""Scores, metrics, ensembles and submissions."""
