"""Runs `egoaco` commands in this process."""

from collections.abc import Mapping

from egoaco_jax.main import main


def egoaco(*words: object) -> None:
    main([str(word) for word in words])


def overrides(settings: Mapping[str, object]) -> list[str]:
    return [f"--config.{key}={value}" for key, value in settings.items()]
