"""Access to an object that may be in another process."""

from collections.abc import Callable
from typing import Concatenate, Protocol


class Host[State](Protocol):
    def call[**P, R](self, function: Callable[Concatenate[State, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Return ``function(state, *args, **kwargs)``, or raise its error.

        ``function``, its arguments and its result must be picklable, so no lambdas or local functions.
        """


class LocalHost[State]:
    """The ``Host`` of an object in this process."""

    def __init__(self, state: State) -> None:
        self.state = state

    def call[**P, R](self, function: Callable[Concatenate[State, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return function(self.state, *args, **kwargs)
