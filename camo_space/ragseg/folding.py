"""Keeping single patches of a photo out of a database: a cluster with too few is folded into its neighbours."""

import numpy as np

from camo_space.ragseg.database import Prototypes, members_of

LEAST_PATCHES = 4
# Patches this alike are one patch met twice, in a copy of a photo or in the next frame.
COPY_COSINE = 0.98
# Object and background lie this far apart, where unit vectors lie at most 2. So a small object stays an object.
SIDES_APART = 2.0


def fold(prototypes: Prototypes, groups: np.ndarray) -> list[np.ndarray]:
    """The rows of each group, once every group with too few distinct patches has taken in its neighbours.

    The nearest is that of Ward's rule, which joins small groups to each other before it joins one to a large group.
    """
    rows = members_of(groups)
    members, clusters = dict(enumerate(rows)), prototypes.averaged(rows)
    points, counts = np.column_stack([clusters.directions, SIDES_APART * clusters.masks]), clusters.counts.copy()
    squares = np.square(points).sum(axis=1)
    # Objects are the rarer side, so they choose first.
    for group in np.argsort(-clusters.masks, kind="stable").tolist():
        while group in members and len(members) > 1 and not has_enough_patches(prototypes[members[group]]):
            costs = (squares + squares[group] - 2 * (points @ points[group])) * counts / (counts + counts[group])
            costs[group] = np.inf
            other = int(costs.argmin())
            members[group] = np.concatenate([members[group], members.pop(other)])
            counts[group] += counts[other]
            points[group] += (points[other] - points[group]) * counts[other] / counts[group]
            squares[group], squares[other] = points[group] @ points[group], np.inf
    return list(members.values())


def has_enough_patches(members: Prototypes) -> bool:
    # A mean of unit vectors keeps their length only if they are all one vector.
    lengths = np.linalg.norm(members.vectors.astype(np.float32), axis=1)
    counts, found = np.where(abs(lengths - 1) < 1e-3, 1, members.counts.clip(min=1)), 0
    while found < LEAST_PATCHES and counts.any():
        largest = counts.argmax()
        found, counts[largest] = found + counts[largest], 0
        counts[members.directions @ members.directions[largest] > COPY_COSINE] = 0
    return found >= LEAST_PATCHES


def refill(patches: Prototypes, members: list[np.ndarray], size: int) -> list[np.ndarray]:
    """Halve the largest groups until there are `size` again, as far as both halves have enough patches."""
    members, too_small = list(members), list[np.ndarray]()
    while members and len(members) + len(too_small) < size:
        members.sort(key=len)
        rows = members.pop()
        directions = patches[rows].directions
        halves = np.array_split(rows[np.argsort(directions @ (directions[0] - directions.mean(axis=0)))], 2)
        if all(has_enough_patches(patches[half]) for half in halves):
            members += halves
        else:
            too_small.append(rows)
    return members + too_small
