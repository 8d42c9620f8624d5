"""Each method's stages on one photo, with a picture and two sentences for each."""

import numpy as np
from markupsafe import Markup

from camo_space.imaging import drawing
from camo_space.ragseg.database import Database
from camo_space.results import Segmentation
from camo_space.ui import markup, pictures
from camo_space.ui.models import Job, Models
from camo_space.ui.photos import OpenPhoto

# As in RAG-SEG's figures 10 and 11.
INTERVALS = 10

TEXTS = {
    "Patch features": "A network called DINOv2 cuts the photo into small patches and describes each with a few hundred "
    "numbers. Patches with similar descriptions get similar colours here, so an animal can stand out even when its "
    "real colours do not.",
    "Retrieval map": "Each patch is compared with a database of patches from photos whose answers are known. "
    "It glows when it is like patches that were part of a hidden animal.",
    "Prompts": "The map becomes hints: a box, green points on its bright part and red points outside. "
    "They do the job of a person who points at the animal.",
    "Mask": "A second network, SAM, follows the hints and traces a sharp outline. "
    "Neither network was trained for camouflage: all that knowledge is in the database.",
    "First guess": "A small network, trained on photos of hidden animals, reads the patches and guesses where one is. "
    "The guess is blocky, because it has one value for each patch.",
    "Edge map": "Another branch is trained to draw only the border between animal and background. "
    "Camouflage works by hiding that border, so the method practises it separately.",
    "Trained mask": "SAM's decoder, retrained for camouflage, joins these clues with the photo's fine detail. "
    "It needs no points from anyone.",
    "Names": "A third network, CLIP, has learned which words go with which pictures, and looks closely at the outlined "
    "part. It can only choose among the names that it is given, so the best name may still be wrong.",
}
NOTHING_TO_SHOW = "The photo is one flat colour, so it is called empty before any step is run."


def rag_seg(models: Models, opened: OpenPhoto) -> Markup:
    result = opened.answer(models, Job("rag-seg"))
    steps = {
        "Retrieval map": pictures.coarse_map(result, opened.panel),
        "Prompts": pictures.prompts(result, opened.panel),
        "Mask": result.overlay_on(opened.panel),
    }
    return _numbered(models, opened, result, "rag-seg", steps)


def cocus(models: Models, opened: OpenPhoto) -> Markup:
    result = opened.answer(models, Job("ovcos"))
    edges = result.stages.edge_map
    steps = {
        "First guess": pictures.coarse_map(result, opened.panel),
        "Edge map": markup.placeholder("No edge was traced.")
        if edges is None
        else drawing.heat_map(opened.panel, edges),
        "Trained mask": result.overlay_on(opened.panel),
        "Names": markup.name_bars(result.objects[0])
        if result.found
        else markup.placeholder("Nothing was found to name."),
    }
    return _numbered(models, opened, result, "ovcos", steps)


def _numbered(models: Models, opened: OpenPhoto, result: Segmentation, task: str, steps: dict) -> Markup:
    if result.stages.coarse_map is None:
        return markup.placeholder(NOTHING_TO_SHOW)
    features = models.pipeline_of(Job(task)).patch_features(opened.scene)
    steps = {"Patch features": drawing.feature_colours(features, opened.panel.size)} | steps
    return markup.figures(
        markup.figure(content, f"{number}. {title}", TEXTS[title])
        for number, (title, content) in enumerate(steps.items(), start=1)
    )


def score_histogram(database: Database) -> Markup:
    """The share of prototypes in each tenth of the scores, with a bar for each K."""
    sizes = sorted(database.manifest.sizes)
    shares = np.array([np.histogram(database.prototypes(size)[1], INTERVALS, (0, 1))[0] / size for size in sizes])
    shades = np.linspace(0.35, 1, len(sizes))
    bar = Markup('<i style="height: {:.1%}; opacity: {:.2f}" title="K = {}: {:.1%}"></i>')
    groups = (
        Markup("<li><div>{}</div><span>{:.1f}</span></li>").format(
            markup.join(map(bar.format, column / shares.max(), shades, sizes, column)), (interval + 1) / INTERVALS
        )
        for interval, column in enumerate(shares.T)
    )
    keys = (
        Markup('<span><i style="opacity: {:.2f}"></i>K = {}</span>').format(*key)
        for key in zip(shades, sizes, strict=True)
    )
    chart = Markup('<div class="legend">{}</div><ol class="histogram">{}</ol>').format(
        markup.join(keys), markup.join(groups)
    )
    return markup.figure(
        chart,
        "The database's scores",
        "Each of the K prototypes is a cluster of similar patches, and its score is the share of them that lay on an "
        "object: 0 is pure background, 1 pure object. Each group of bars counts the scores in the tenth up to its "
        f"number, and the tallest bar is {shares.max():.0%} of the prototypes.",
    )
