"""Progress bars that also suit a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, label: str, **options: Any) -> tqdm:
    """A bar on standard error, which appears only if the work takes a while."""
    pause = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, label, mininterval=pause, maxinterval=60, delay=1, **options)
