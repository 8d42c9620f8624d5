"""The class names of OVCamo, and COD10K's file names mapped to them."""

import re

from camo_space.labels import OVCAMO_SEEN, OVCAMO_UNSEEN

CLASS_GROUPS = {"seen": OVCAMO_SEEN, "unseen": OVCAMO_UNSEEN}

# Only names imply this mapping. Sheep, Caterpillar, Centipede, Fish, Bug, Bird and Other get no class.
COD10K_SYNONYMS = {
    "flounder": "flatfish",
    "leafyseadragon": "seadragon",
    "pagurian": "hermit crab",
    "sciuridae": "squirrel",
    "owlfly": "owlfly larva",
    "ghostpipefish": "pipefish",
    "gecko": "lizard",
    "toad": "frog",
}
_COD10K_NAME = re.compile(r"COD10K-CAM-\d+-[a-z]+-\d+-([a-z]+)-\d+", re.IGNORECASE)


def class_key(name: str) -> str:
    """Equal for two spellings of one class. Both data sets write "reccoon"."""
    return re.sub(r"[\W_]", "", name.casefold()).replace("reccoon", "raccoon")


_KNOWN = {class_key(name): name for name in OVCAMO_SEEN + OVCAMO_UNSEEN}


def proper_spelling(name: str) -> str:
    return _KNOWN.get(class_key(name), name)


def cod10k_class(file_name: str) -> str | None:
    if not (match := _COD10K_NAME.search(file_name)):
        return None
    return _KNOWN.get(class_key(COD10K_SYNONYMS.get(match[1].lower(), match[1])))


def is_noncam(file_name: str) -> bool:
    """COD10K's photos without a camouflaged object, which the papers leave out."""
    return "cod10k-noncam" in file_name.casefold()


def noncam_note(kept: int, left_out: int) -> str:
    return f"COD10K: kept {kept} CAM photos and left out {left_out} NonCAM ones, as the papers do."
