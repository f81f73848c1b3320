"""What the server takes at most."""

from dataclasses import dataclass

from timbrel.errors import TimbrelError


@dataclass(frozen=True)
class Limits:
    requests: int = 64  # open at once, whether speaking or waiting
    characters: int = 4096
    seconds: float = 1800  # of audio in a reply, as expected before it is made
    body_bytes: int = 16 << 20
    upload_seconds: float = 60  # for a body to arrive
    stall_seconds: float = 120  # for a client to take any more of its reply

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < float("inf"):
                raise TimbrelError(f"The limit on {name} must be above 0, not {value}.")
