"""Staged training on any number of devices and hosts."""
