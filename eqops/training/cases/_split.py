"""Which cases are trained on, and which are held out."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from .._config import Config
from ._cases import Case
from ._identity import copy_groups
from ._record import Record

log = logging.getLogger("eqops")

Split = dict[str, list[Case]]  # the cases of "train" and "validation"

_FEWEST_TO_SPLIT = 10


def new_split(
    records: Mapping[Case, Record], named: Collection[Case], known: Collection[Case], config: Config
) -> Split:
    """Hold out the ``named`` cases or a random share, but none ``known`` to the first weights.

    All copies of a case go to one side.
    """
    groups = dict(zip(records, copy_groups(r.signature for r in records.values()), strict=True))
    if copies := [case for number, case in enumerate(groups) if groups[case] != number]:
        log.info(
            "%d cases repeat others, as %s does %s. Copies stay on one side of the split.",
            *(len(copies), copies[0], list(groups)[groups[copies[0]]]),
        )
    free = sorted({*groups.values()} - {groups[case] for case in known})
    if config.validation_data or (named and config.validation is None):
        held = {groups[case] for case in named}
        if config.layout:  # its training cases stay so
            held -= {group for case, group in groups.items() if case not in named}
        if seen := [case for case in named if case in known]:
            raise ValueError(f"{config.init} was trained on {seen[0]}. Validate on other cases.")
    else:
        share = config.validation
        if share is None:
            share = 0.1 if len(free) >= _FEWEST_TO_SPLIT else 0
        count = int(share) if share >= 1 or not share else max(1, round(share * len(free)))
        count = min(count, len({*groups.values()}) - 1) if share < 1 else count
        held = set(np.random.default_rng([config.seed, 0]).permutation(free)[:count].tolist())
    split = {
        "train": [case for case in groups if groups[case] not in held],
        "validation": [case for case in groups if groups[case] in held],
    }
    if not split["train"]:
        raise ValueError(
            f"No case is left to train on, with {len(groups)} held out for validation"
            f"{', copies included' * bool(copies)}. Add cases, or pass --validation 0."
        )
    return split


def stored_split(records: Mapping[Case, Record], stored: Mapping[str, Mapping[str, str]]) -> Split:
    """The split and order that a run began with. Its files may have moved or been renamed."""
    width = max(len(mark) for cases in stored.values() for mark in cases.values())
    found = defaultdict(list)
    for case, record in records.items():
        found[record.fingerprint[:width]].append(case)
    split: Split = {side: [] for side in stored}
    changed = []
    for side, cases in stored.items():
        for name, mark in cases.items():
            if found[mark]:
                split[side].append(found[mark].pop(0))
            else:
                changed.append(name)
    if changed := sorted({*changed, *(case.name for cases in found.values() for case in cases)}):
        raise ValueError(
            f"The cases have changed since the run began: {', '.join(changed[:20])}. Restore them, "
            "or start a new run from these weights with --init."
        )
    return split
