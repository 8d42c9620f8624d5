"""A database: fine prototypes, and for each size K a grouping of them with fitted values.

The fine prototypes with their mean masks and patch counts stand in for the photos, so a database can be
grown, merged and refitted without them. A merged database keeps its parts apart, as domains: what is
background among camouflaged animals can be the object among salient things.
"""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from camo_space.artifacts.catalog import DINO_WIDTHS
from camo_space.artifacts.manifests import DatabaseManifest
from camo_space.artifacts.storage import Artifact
from camo_space.errors import CamoSpaceError
from camo_space.hub.pull import Token
from camo_space.hub.sources import Source, load_artifact

MAX_FINE_PROTOTYPES = 65536


@dataclass(frozen=True, eq=False)
class Prototypes:
    """Clusters of patches: their mean vectors (N x width), mean foreground shares and patch counts."""

    vectors: torch.Tensor
    masks: torch.Tensor
    counts: torch.Tensor

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: torch.Tensor | slice) -> "Prototypes":
        return Prototypes(self.vectors[rows], self.masks[rows], self.counts[rows])

    @cached_property
    def directions(self) -> torch.Tensor:
        return torch.nn.functional.normalize(self.vectors, dim=1)

    def grouped(self, groups: torch.Tensor) -> "Prototypes":
        """One prototype for each group. Groups are numbered from 0, without gaps."""
        counts = torch.bincount(groups, self.counts)
        shares = self.counts / counts[groups]
        vectors = self.vectors.new_zeros(len(counts), self.vectors.shape[1])
        vectors.index_add_(0, groups, self.vectors * shares[:, None])
        return Prototypes(vectors, torch.bincount(groups, self.masks * shares).clamp(0, 1), counts)

    @staticmethod
    def join(parts: Sequence["Prototypes"]) -> "Prototypes":
        columns = zip(*((part.vectors, part.masks, part.counts) for part in parts), strict=True)
        return Prototypes(*(torch.cat(column) for column in columns))


@dataclass(frozen=True, eq=False)
class Fit:
    """One domain at one size."""

    prototypes: Prototypes
    values: torch.Tensor
    """The weights of `retrieval.basis` that give a patch's share of foreground."""
    fine: Prototypes

    @cached_property
    def own_closeness(self) -> float:
        """The mean cosine of the domain's own patches to their nearest prototype. It is lower in a varied domain."""
        sample = self.fine[:: max(1, len(self.fine) // 2048)]
        return float((sample.vectors @ self.prototypes.directions.T).amax(dim=1) @ sample.counts / sample.counts.sum())


@dataclass(frozen=True, eq=False)
class Database:
    manifest: DatabaseManifest
    tensors: dict[str, np.ndarray] = field(repr=False)
    _levels: dict[int, Prototypes] = field(default_factory=dict, init=False, repr=False)
    _fits: dict[int, list[Fit]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def load(cls, source: Source, *, token: Token = None) -> "Database":
        """Open a bundled name, a folder or `owner/repo[@revision]`."""
        return cls.checked(load_artifact(source, DatabaseManifest, token=token))

    @classmethod
    def checked(cls, artifact: Artifact[DatabaseManifest]) -> "Database":
        if fault := _first_fault(artifact.manifest, artifact.tensors):
            raise CamoSpaceError(f"The database {artifact.source} cannot be used: {fault}. Build it again.")
        return cls(artifact.manifest, artifact.tensors)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.manifest.model_dump_json(exclude={"data", "license", "scores"}).encode())
        for name in sorted(self.tensors):
            digest.update(self.tensors[name].tobytes())
        return digest.hexdigest()

    @cached_property
    def fine(self) -> Prototypes:
        return Prototypes(*(torch.tensor(self.tensors[name]).float() for name in ("vectors", "masks", "counts")))

    def checked_size(self, size: int | None) -> int:
        if size is None:
            return self.manifest.default_size
        if size not in self.manifest.sizes:
            offered = ", ".join(map(str, self.manifest.sizes))
            raise CamoSpaceError(f"prototypes is {size}; this database offers {offered}.")
        return size

    def level(self, size: int | None = None) -> Prototypes:
        size = self.checked_size(size)
        if size not in self._levels:
            self._levels[size] = self.fine.grouped(torch.tensor(self.tensors[f"groups/{size}"]).long())
        return self._levels[size]

    @property
    def domains(self) -> list[Prototypes]:
        """The fine prototypes of each database that was merged into this one."""
        return [self.fine[rows] for rows in _blocks(self.manifest.domains or [len(self.fine)])]

    def fits(self, size: int | None = None) -> list[Fit]:
        """Each domain's share of the K prototypes, with its values."""
        size, width = self.checked_size(size), self.fine.vectors.shape[1]
        if size not in self._fits:
            shares = _shares(self.tensors[f"groups/{size}"], self.manifest.domains)
            values = torch.tensor(self.tensors[f"values/{size}"]).float().split([share + width + 1 for share in shares])
            self._fits[size] = [
                Fit(self.level(size)[rows], own, fine)
                for rows, own, fine in zip(_blocks(shares), values, self.domains, strict=True)
            ]
        return self._fits[size]

    def prototypes(self, size: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The K vectors and their mean masks."""
        level = self.level(size)
        return level.vectors.numpy(), level.masks.numpy()

    def index_vectors(self, size: int | None = None) -> np.ndarray:
        """The rows of an inner-product index that finds the same neighbours as the default similarity."""
        level = self.level(size)
        return (level.directions if self.manifest.space.unit_length else level.vectors).numpy()


def _blocks(lengths: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


def _shares(groups: np.ndarray, domains: Sequence[int]) -> list[int]:
    """How many groups each domain has."""
    return [len(np.unique(groups[rows].astype(np.int64))) for rows in _blocks(domains or [len(groups)])]


def _first_fault(manifest: DatabaseManifest, tensors: dict[str, np.ndarray]) -> str | None:
    width = DINO_WIDTHS.get(manifest.space.encoder)
    if width is None:
        return f"its backbone is {manifest.space.encoder}, not one of {', '.join(map(str, DINO_WIDTHS))}"
    if manifest.default_size not in manifest.sizes:
        return "its default size is not among its sizes"
    count = tensors["masks"].size if "masks" in tensors else 0
    if not max(manifest.sizes) <= count <= MAX_FINE_PROTOTYPES:
        return f"it has {count} prototypes, not {max(manifest.sizes)} to {MAX_FINE_PROTOTYPES}"
    if manifest.domains and sum(manifest.domains) != count:
        return f"its domains hold {sum(manifest.domains)} prototypes, not {count}"
    shapes: dict[str, tuple[int, ...]] = {"vectors": (count, width), "masks": (count,), "counts": (count,)}
    # Far beyond any real value, and low enough that no sum of them overflows.
    ranges = {"vectors": (-1e3, 1e3), "masks": (0, 1), "counts": (1e-3, 1e12)}
    for size in manifest.sizes:
        shapes |= {f"groups/{size}": (count,), f"values/{size}": (size + max(1, len(manifest.domains)) * (width + 1),)}
        ranges |= {f"groups/{size}": (0, size - 1), f"values/{size}": (-1e6, 1e6)}
    for name, shape in shapes.items():
        if name not in tensors or tensors[name].shape != shape:
            came = tensors[name].shape if name in tensors else "nothing"
            return f"{name} should have the shape {shape}, but {came} came"
        if not ranges[name][0] <= float(tensors[name].min()) <= float(tensors[name].max()) <= ranges[name][1]:
            return f"{name} has values outside {ranges[name]}"
    for size in manifest.sizes:
        groups = tensors[f"groups/{size}"]
        if not sum(_shares(groups, manifest.domains)) == sum(_shares(groups, [])) == size:
            return f"groups/{size} does not have {size} groups"
    return None
