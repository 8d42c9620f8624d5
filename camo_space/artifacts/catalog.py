"""Which pretrained networks we use, at which revisions. Imports no model code."""

from pydantic import BaseModel, ConfigDict


class Backbone(BaseModel):
    """A Hub repo at a revision, or a local folder."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    repo: str
    revision: str | None = None

    def __str__(self) -> str:
        return f"{self.repo}@{self.revision}" if self.revision else self.repo


DINO_SMALL = Backbone(repo="facebook/dinov2-small", revision="ed25f3a31f01632728cabb09d1542f84ab7b0056")
DINO_BASE = Backbone(repo="facebook/dinov2-base", revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415")
SAM_TINY = Backbone(repo="facebook/sam2.1-hiera-tiny", revision="de431c4043854a71d8101e17995dfe596bf101a5")
SAM_LARGE = Backbone(repo="facebook/sam2.1-hiera-large", revision="665f8e2ad61cf5f53d65644ff27c8ee525124610")
SIGLIP = Backbone(repo="timm/ViT-B-16-SigLIP2", revision="eee10eff6dd8cabae2d7f379d4e8cfcd352030aa")

KNOWN = (DINO_SMALL, DINO_BASE, SAM_TINY, SAM_LARGE, SIGLIP)

DINO_WIDTHS = {DINO_SMALL: 384, DINO_BASE: 768}
DINO_PATCH = 14

# All that is ever fetched from a backbone's repo: weights and settings, never code or pickles.
BACKBONE_FILES = ["*.json", "*.safetensors", "*.txt"]


def name_backbone(name: str) -> Backbone:
    """Read `repo[@revision]` or a folder; one of ours gets its pinned revision."""
    pinned = {backbone.repo: backbone for backbone in KNOWN}
    repo, _, revision = name.partition("@")
    return pinned.get(name) or Backbone(repo=repo, revision=revision or None)
