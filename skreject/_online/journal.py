"""Makes each call on a stream all or nothing, whatever is raised in the middle of it."""

import copy
from time import perf_counter
from typing import Any, Self

from skreject._online.limits import UnknownRowError
from skreject._storage import stored

# A new checkpoint is taken once the calls since the last have cost this many times as much as it.
CALLS_PER_COPY = 100


@stored("stream_journal")
class Journal:
    """A stream, a copy of it from a while ago, and the calls that have succeeded since.

    A user's model cannot be told to unlearn, and a copy before each call would cost far more than a
    row. So after a failed call the stream is rebuilt, when it is next needed.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._checkpoint: Any = None
        self._calls: list[tuple[str, tuple[Any, ...]]] = []
        self._budget = 0.0
        self._broken = False

    @property
    def stream(self) -> Any:
        """The stream as the last successful call left it. Change it only through `call`."""
        if self._broken:
            stream = copy.deepcopy(self._checkpoint)
            for method, arguments in self._calls:
                getattr(stream, method)(*arguments)
            self._stream, self._broken = stream, False
        return self._stream

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the stream, with arguments that nobody changes later."""
        stream, start = self.stream if self._broken else self._stream, perf_counter()
        if self._checkpoint is None:
            self._calls = []
            self._checkpoint = copy.deepcopy(stream)
            self._budget = CALLS_PER_COPY * (perf_counter() - start)
        self._broken = True
        try:
            result = getattr(stream, method)(*arguments)
        except UnknownRowError:
            self._broken = False
            raise
        self._budget -= perf_counter() - start
        self._calls.append((method, arguments))
        self._broken = False
        if self._budget < 0:
            self._checkpoint, self._calls = None, []
        return result

    def to_state(self) -> dict[str, Any]:
        """Only the stream."""
        return {"stream": self.stream}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`."""
        return cls(state["stream"])
