"""The one exception that reports a user's mistake."""


class TimbrelError(Exception):
    """Something the user can put right. The message says what, where and how."""


def check_threads(threads: int | None) -> None:
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= 1024):
        raise TimbrelError(f"threads must be a whole number from 1 to 1024, not {threads!r}.")
