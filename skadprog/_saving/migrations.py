"""What becomes of the tags that `registry` no longer lists.

Each function gets the fields of an old object, and returns a `Saved` with a later tag. It changes nothing
that it is given. Migrations run from the top down, so everything within those fields is still as the file
has it: our objects are `Saved`, and scikit-learn's are themselves. Whatever a function leaves in its result
is migrated in turn, and a class that only its owner's migration reads needs no entry anywhere.
"""

from collections.abc import Callable
from typing import Any

from skadprog._saving.plain import Saved

Fields = dict[str, Any]

MIGRATIONS: dict[str, Callable[[Fields], Saved]] = {}


def migrate(saved: Saved) -> Saved:
    """The same object under the tag that this release builds. Its fields may still hold old ones."""
    while saved.tag in MIGRATIONS:
        saved = MIGRATIONS[saved.tag](saved.fields)
    return saved
