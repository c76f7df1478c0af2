"""The one exception that users' mistakes turn into."""


class InputError(ValueError):
    """Bad usage or input. The message names the cause and is safe to show."""
