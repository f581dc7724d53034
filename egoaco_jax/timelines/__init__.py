"""Finds the actions of an untrimmed video: with a temporal head, or else with a sliding window."""
