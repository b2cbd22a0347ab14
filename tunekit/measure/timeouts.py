"""How long a launch and a build may take, and what the user is told of one that takes longer."""

from collections.abc import Iterator
from contextlib import contextmanager

from tunekit.opencl.outcomes import Lost
from tunekit.records import Status

TIMEOUT_S = 20.0
"""By default, the longest that one launch may take."""
TIMEOUTS_PER_BUILD = 15
"""A slow build is no hang: NVIDIA's compiler takes 26 s for a 17 × 17 convolution that is fully unrolled."""
TIMEOUT_HELP = f"The longest that one launch may take. A build gets {TIMEOUTS_PER_BUILD} times that."
_OPTION = "timeout_s (--timeout)"


def launch_timeout(timeout_s: float) -> str:
    return f"its launch was not finished after {timeout_s:g} s; raise {_OPTION} if it needs longer"


def build_timeout(timeout_s: float) -> str:
    allowed = f"{TIMEOUTS_PER_BUILD * timeout_s:g} s, which is {TIMEOUTS_PER_BUILD} times {_OPTION}"
    return f"its build was not finished after {allowed}; raise that if it needs longer"


@contextmanager
def explained(message: str) -> Iterator[None]:
    """Gives this message to a timeout."""
    try:
        yield
    except Lost as lost:
        if lost.status is Status.timeout:
            raise Lost(Status.timeout, message) from None
        raise
