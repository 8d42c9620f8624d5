"""Making, growing and joining databases. Nothing here writes a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from camo_space.artifacts.catalog import DINO_PATCH, DINO_SMALL
from camo_space.artifacts.manifests import MAX_DOMAINS, Calibration, DatabaseManifest, FeatureSpace
from camo_space.authoring.selfcheck import DEFAULT_CALIBRATION, SAMPLE_SIDE, HeldOut, Holdout, check_database
from camo_space.backbones.dino import dino_encoder
from camo_space.backbones.runtime import choose_runtime
from camo_space.data.pairs import PairSet
from camo_space.errors import CamoSpaceError
from camo_space.imaging.scenes import FeatureStore, Scene
from camo_space.imaging.views import PLAIN
from camo_space.progress import Progress
from camo_space.ragseg import building, clustering
from camo_space.ragseg.database import Database, Prototypes

# What cod-val chose. A database keeps it unless its own held-out pairs say otherwise.
DEFAULT_THRESHOLD = 0.45
SHEET_COLUMNS = 4

RECIPES: dict[str, dict[str, Any]] = {
    "fitted": {
        "space": FeatureSpace(encoder=DINO_SMALL, unit_length=True),
        "build_size": 448,
        "query_size": 448,
        "threshold": DEFAULT_THRESHOLD,
        "clustering": {"iterations": clustering.ITERATIONS, "seed": clustering.SEED},
    },
    "paper": {
        "space": FeatureSpace(encoder=DINO_SMALL, unit_length=False),
        "build_size": 224,
        "query_size": 784,
        "threshold": 0.3,
        "clustering": {"iterations": building.PAPER_ITERATIONS, "seed": clustering.SEED},
    },
}


@dataclass(frozen=True)
class Build:
    database: Database
    samples: list[Image.Image] = field(default_factory=list)
    """Overlays of the held-out photos, made before the database saw them."""

    def sheet(self) -> Image.Image:
        rows = max(1, -(-len(self.samples) // SHEET_COLUMNS))
        sheet = Image.new("RGB", (SHEET_COLUMNS * SAMPLE_SIDE, rows * SAMPLE_SIDE), "white")
        for index, sample in enumerate(self.samples):
            row, column = divmod(index, SHEET_COLUMNS)
            tile = ImageOps.pad(sample, (SAMPLE_SIDE - 8, SAMPLE_SIDE - 8), color="white")
            sheet.paste(tile, (column * SAMPLE_SIDE + 4, row * SAMPLE_SIDE + 4))
        return sheet


def build_database(
    pairs: PairSet,
    *,
    recipe: str = "fitted",
    hold_out: bool = True,
    device: str | None = None,
    progress: Progress | None = None,
    store: FeatureStore | None = None,
) -> Build:
    """Hold some pairs out; pick the threshold, calibrate `found` and score on them; then refit on all.

    The paper's recipe fixes its own settings, so it holds nothing out.
    """
    if recipe not in RECIPES:
        raise CamoSpaceError(f"The recipe is {recipe!r}; expected one of: {', '.join(RECIPES)}.")
    if not len(pairs):
        raise CamoSpaceError("No pairs came; a database needs at least one photo with its mask.")
    report = progress or _silent
    draft = DatabaseManifest.model_validate(
        RECIPES[recipe]
        | {"recipe": recipe, "pairs": len(pairs), "sizes": [1], "default_size": 1, "calibration": DEFAULT_CALIBRATION}
    )
    if recipe == "paper" or not hold_out:
        return Build(_fitted(draft, [_gathered(pairs, draft, device, report, store)], report))
    pool, holdout, withheld = building.Pool(), Holdout(len(pairs)), []
    for scene, mask, patches in _read(pairs, draft, device, report, store):
        summary = building.summarise(patches)
        if holdout.takes(HeldOut(scene, mask), patches.vectors):
            withheld.append(summary)
        else:
            pool.add(summary)
    samples: list[Image.Image] = []
    if (held_out := holdout.unseen()) and _has_both_sides(pool.fine()):
        trial = _fitted(draft, [pool.fine()], report, only_default=True)
        draft, samples = check_database(trial, held_out, device, report)
    for summary in withheld:
        pool.add(summary)
    return Build(_fitted(draft, [pool.fine()], report), samples)


def add_to_database(
    database: Database, pairs: PairSet, *, device: str | None = None, progress: Progress | None = None
) -> Database:
    """A new database that also knows these pairs. Its scores are dropped, since they no longer hold."""
    report, manifest = progress or _silent, database.manifest
    added = _gathered(pairs, manifest, device, report, None)
    return _joined([manifest], _pooled(database.domains, added), manifest.pairs + len(pairs), report)


def merge_databases(databases: Sequence[Database], *, progress: Progress | None = None) -> Database:
    """One database from several of one feature space. Their scores are dropped, since they no longer hold."""
    if len({database.digest for database in databases}) < max(2, len(databases)):
        raise CamoSpaceError("Merging takes two or more databases, each of them once.")
    manifests = [database.manifest for database in databases]
    if len({manifest.space for manifest in manifests}) > 1:
        spaces = "; ".join(f"{manifest.space.encoder.repo} with the {manifest.recipe} recipe" for manifest in manifests)
        raise CamoSpaceError(f"Only databases of one feature space merge, and these have: {spaces}. Build them alike.")
    pairs = sum(manifest.pairs for manifest in manifests)
    return _joined(manifests, [fine for database in databases for fine in database.domains], pairs, progress or _silent)


def _silent(stage: str, done: int, total: int) -> None:
    pass


def _read(
    pairs: PairSet, manifest: DatabaseManifest, device: str | None, report: Progress, store: FeatureStore | None
) -> Iterator[tuple[Scene, np.ndarray, Prototypes]]:
    """Each pair's scene, mask and patches, one pair at a time."""
    paper, side = manifest.recipe == "paper", manifest.build_size // DINO_PATCH
    encoder = dino_encoder(manifest.space.encoder, manifest.build_size, choose_runtime(device, exact=paper))
    report("Reading photos", 0, len(pairs))
    for done, pair in enumerate(pairs, start=1):
        scene = Scene(pair.photo, store)
        features, coverage = scene.features(encoder)[-1], PLAIN.coverage(pair.mask, side)
        patches = building.patches_of(features, coverage, manifest)
        yield scene, pair.mask, patches
        report("Reading photos", done, len(pairs))


def _gathered(
    pairs: PairSet, manifest: DatabaseManifest, device: str | None, report: Progress, store: FeatureStore | None
) -> Prototypes:
    """The fine prototypes of all pairs."""
    photos = (patches for _, _, patches in _read(pairs, manifest, device, report, store))
    if manifest.recipe == "paper":
        random, kept = np.random.default_rng(clustering.SEED), max(1, building.PAPER_PATCHES // len(pairs))
        sample = Prototypes.join([patches[random.permutation(len(patches))[:kept]] for patches in photos])
        report("Clustering", 0, 1)
        return building.paper_prototypes(sample)
    pool = building.Pool()
    for patches in photos:
        pool.add(building.summarise(patches))
    return pool.fine()


def _has_both_sides(fine: Prototypes) -> bool:
    return bool(fine.masks.max() > 0.25 and fine.masks.min() < 0.5)


def _fitted(
    draft: DatabaseManifest, domains: Sequence[Prototypes], report: Progress, *, only_default: bool = False
) -> Database:
    if not all(map(_has_both_sides, domains)):
        raise CamoSpaceError(
            "The masks mark next to nothing, or everything. A database needs both objects (white) and background "
            f"(black), and objects of at least 1/{draft.build_size // DINO_PATCH} of the photo's side."
        )
    counts = [len(fine) for fine in domains]
    default = min(sum(counts), building.PAPER_SIZE if draft.recipe == "paper" else building.DEFAULT_SIZE)
    sizes = [default] if only_default else building.sizes_for(sum(counts))
    tensors = building.tensors_of(domains, sizes, draft, lambda done: report("Fitting values", done, len(sizes)))
    layout = {"sizes": sizes, "default_size": default, "domains": counts if len(counts) > 1 else []}
    return Database(draft.model_copy(update=layout), tensors)


def _pooled(domains: list[Prototypes], added: Prototypes) -> list[Prototypes]:
    """The domains, with `added` in the one that it is most like."""
    probe = added.directions[:: max(1, len(added) // 512)]
    home = max(domains, key=lambda fine: float((probe @ fine.directions.T).max(axis=1).mean()))
    return [
        building.reduce(Prototypes.join([fine, added]), building.FINE_SIZE) if fine is home else fine
        for fine in domains
    ]


def _joined(
    manifests: Sequence[DatabaseManifest], parts: Sequence[Prototypes], pairs: int, report: Progress
) -> Database:
    domains = list(parts[:MAX_DOMAINS])
    for part in parts[MAX_DOMAINS:]:
        domains = _pooled(domains, part)
    shares = building.even_shares(building.MERGED_FINE_SIZE, [len(fine) for fine in domains])
    domains = [building.reduce(fine, share) for fine, share in zip(domains, shares, strict=True)]
    # The curve still serves, but the sample that it was fitted on says nothing about the new database.
    calibration = Calibration(
        midpoint=float(np.mean([manifest.calibration.midpoint for manifest in manifests])),
        slope=float(np.mean([manifest.calibration.slope for manifest in manifests])),
    )
    licences = dict.fromkeys(manifest.license for manifest in manifests if manifest.license)
    changes = {
        "pairs": pairs,
        "scores": [],
        "data": list(dict.fromkeys(line for manifest in manifests for line in manifest.data))[:100],
        "license": " and ".join(licence for licence in licences if licence)[:500] or None,
        "threshold": round(float(np.mean([manifest.threshold for manifest in manifests])), 2),
        "calibration": calibration,
    }
    return _fitted(manifests[0].model_copy(update=changes), domains, report)
