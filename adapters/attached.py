"""What the adapters of all frameworks share: their keywords, and the `Kraal` that they give."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

from kraal.runtime.errors import UsageError
from kraal.wiring import Kraal


class Attached:
    """Takes the keywords of `Kraal`, or an existing one as `kraal`, which it then does not close.

    `unguarded` names the tools that may run outside the gate, such as those that a provider hosts.
    """

    def __init__(
        self, *, kraal: Kraal | None = None, unguarded: Iterable[str] = (), **options: Any
    ) -> None:
        if kraal is not None and options:
            raise UsageError(f"Pass `{min(options)}` to the Kraal, or leave out `kraal`.")
        if isinstance(unguarded, str):
            raise UsageError(f"`unguarded` is a list of names, such as [{unguarded!r}].")
        self.kraal, self._owned = kraal or Kraal(**options), kraal is None
        self.unguarded = frozenset(unguarded)

    def close(self) -> None:
        if self._owned:
            self.kraal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
