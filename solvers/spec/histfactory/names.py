"""Identifiers for a workspace's names, which may be any text."""

from collections.abc import Iterable

from solvers.spec import limits

_ROOM = 8  # for what tells equal names apart


class Names:
    def __init__(self, given: Iterable[str]) -> None:
        given = list(given)
        self._taken = {name for name in given if _identifier(name) == name}
        self.of = {name: name if _identifier(name) == name else self.fresh(name) for name in given}

    def fresh(self, wanted: str) -> str:
        name, copies = _identifier(wanted), 1
        stem = name[: limits.NAME_CHARACTERS - _ROOM]
        while name in self._taken:
            name = f"{stem}_{(copies := copies + 1)}"
        self._taken.add(name)
        return name


def _identifier(name: str) -> str:
    kept = "".join(c if f"_{c}".isidentifier() else "_" for c in name[: limits.NAME_CHARACTERS])
    return (kept if kept.isidentifier() else f"_{kept}")[: limits.NAME_CHARACTERS]
