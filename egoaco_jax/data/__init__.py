"""Stored datasets, and the path from their frames to batches."""
