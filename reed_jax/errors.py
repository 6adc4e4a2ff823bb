"""The errors that commands show as one message, without a traceback."""


class InputError(ValueError):
    """A file, option or argument cannot be used. The message names the cause and the remedy."""


class DivergedError(ArithmeticError):
    """Training produced a loss or a weight that is not finite."""
