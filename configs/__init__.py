"""Shipped recipes. Each file holds only what differs from `egoaco_jax.config`."""
