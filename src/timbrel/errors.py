"""The one exception that reports a user's mistake."""


class TimbrelError(Exception):
    """Something the user can put right. The message says what, where and how."""
