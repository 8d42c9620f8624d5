"""Which pairs a database knows and which databases it came from, so that no pair counts twice."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from camo_space.artifacts.storage import tensors_digest
from camo_space.data.pairs import Pair
from camo_space.errors import CamoSpaceError
from camo_space.ragseg.database import Database, Prototypes

# Only the same patches of the same photo are this alike.
SAME_COSINE = 0.9999
# As many as a manifest takes.
MAX_ANCESTORS = 1000


def short_digest(pair: Pair) -> int:
    return int(pair.digest[:16], 16)


def recognises(database: Database, summary: Prototypes) -> bool:
    """Whether a database that does not list all its pairs still holds one of this photo's prototypes as it was."""
    if not database.unlisted_pairs:
        return False
    own, stored = np.nonzero(summary.directions @ database.fine.directions.T > SAME_COSINE)
    return len(own) > 0 and np.allclose(summary.masks[own], database.fine.masks[stored], atol=0.01)


def ancestors_of(parents: Sequence[Database]) -> list[str]:
    """The parents' digests, then their own ancestors. Past the limit, the most distant are forgotten."""
    digests = [tensors_digest(parent.tensors) for parent in parents]
    digests += [digest for parent in parents for digest in parent.manifest.ancestors]
    return list(dict.fromkeys(digests))[:MAX_ANCESTORS]


class _Traces:
    """What shows that two databases learned from the same pairs."""

    def __init__(self, database: Database) -> None:
        self._database, self._lineage = database, set(ancestors_of([database]))
        # Where pairs are not listed, prototypes that came through unchanged are all there is to go by.
        self._vectors = set(map(np.ndarray.tobytes, database.tensors["vectors"]))

    def holds(self, other: "_Traces") -> bool:
        listed = not other._database.unlisted_pairs and other._database.pair_digests <= self._database.pair_digests
        return listed or other._lineage <= self._lineage or other._vectors <= self._vectors

    def meets(self, other: "_Traces") -> bool:
        unlisted = self._database.unlisted_pairs or other._database.unlisted_pairs
        pairs = self._database.pair_digests & other._database.pair_digests
        return bool(pairs or self._lineage & other._lineage or (unlisted and self._vectors & other._vectors))


def without_repeats(databases: Mapping[str, Database]) -> tuple[list[Database], list[str]]:
    """Those that no other holds whole, and a note on each of the rest. Refuses two that share only some pairs."""
    traces, notes = {name: _Traces(database) for name, database in databases.items()}, []
    for name in reversed(list(traces)):
        holders = (other for other in traces if other != name and traces[other].holds(traces[name]))
        if holder := next(holders, None):
            notes.append(f"Left out {name}: {holder} already knows all its pairs.")
            del traces[name]
    for first, second in combinations(traces, 2):
        if traces[first].meets(traces[second]):
            raise CamoSpaceError(
                f"{first} and {second} share some pairs, which a merge would count twice and cannot take out. "
                "Use `camo-space db add` to give one of them the other's photos; it leaves out those that it knows."
            )
    return [databases[name] for name in traces], notes
