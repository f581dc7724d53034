"""Turns videos and annotations into a dataset: one reader per kind of annotation, and one converter."""
