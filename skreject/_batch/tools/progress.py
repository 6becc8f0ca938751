"""One progress bar for all stages of a fit, through which its threads also learn to stop."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Self

from tqdm.auto import tqdm


class Progress:
    """Counts finished stages, and shows what the running ones report."""

    def __init__(self, n_stages: int, *, shown: bool) -> None:
        layout = "{l_bar}{bar}| {n_fmt}/{total_fmt} stages [{elapsed}{postfix}]"
        self.bar = tqdm(total=n_stages, disable=not shown, bar_format=layout, miniters=0)
        self.notes: dict[str, str] = {}
        self.cancelled = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Run one stage. Others may run beside it."""
        self.report(name, "")
        yield
        self.bar.update()
        self.bar.refresh()
        del self.notes[name]

    def report(self, name: str, note: str) -> None:
        """Say how far a stage is. This raises if another thread has failed or was interrupted."""
        if self.cancelled:
            raise CancelledError
        self.notes[name] = f"{name} {note}".strip()
        self.bar.set_postfix_str("; ".join(list(self.notes.values())), refresh=not note)
        self.bar.update(0)
