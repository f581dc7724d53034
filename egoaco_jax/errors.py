"""The error that commands report without a traceback."""


class UserError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""


class NewerFormat(UserError):
    """Something that a later release wrote. It is not damaged, and is never replaced."""

    @classmethod
    def check(cls, what: object, version: int, newest: int) -> None:
        if version > newest:
            raise cls(f"{what} has format version {version}, from a newer egoaco-jax: upgrade to read it")
