"""Whether a build is for publishing, and so may not go on without a part of the site."""

import os


def for_publishing() -> bool:
    """Say whether this is a build in CI, or one that was told the site's address."""
    return bool(os.environ.get("CI") or os.environ.get("BOOK_URL"))
