"""One wording for every wrong name: what was given, the nearest valid name, and the choices."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any

MOST_SHOWN = 60


def listing(items: Iterable[Any], most: int = MOST_SHOWN) -> str:
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def unknown(what: str, given: Any, choices: Iterable[Any]) -> ValueError:
    """The error to raise, as in `raise unknown("parameter of PV", "P0", names)`."""
    choices = list(choices)
    spellings = {str(choice).lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(given).lower(), spellings, n=1)
    hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    return ValueError(
        f"There is no {what} {given!r}.{hint} Choose from: {listing(map(repr, choices)) or 'none'}."
    )


def require_known(given: Any, choices: Collection[Any], what: str) -> None:
    if given not in choices:
        raise unknown(what, given, choices)
