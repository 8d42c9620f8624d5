"""What each preset means. No other code asks for a preset's name."""

from dataclasses import dataclass

from camo_space.artifacts.catalog import SAM_LARGE, SAM_TINY, Backbone
from camo_space.backbones.sam import FAST_SIZE
from camo_space.imaging.regions import Looks
from camo_space.ragseg import prompts


@dataclass(frozen=True, kw_only=True)
class Preset:
    name: str
    looks: Looks
    exact: bool = False
    """Plain fp32 on every device."""
    members: tuple[tuple[str, Looks], ...] = ()
    """For cos and ovcos: the bundled segmenters whose maps are averaged, each with its views."""
    database: str = "cod"
    """For rag-seg, as is all below."""
    sam: Backbone = SAM_TINY
    sam_size: int = FAST_SIZE
    prompting: prompts.Prompting = prompts.OURS
    lenience: float = 0.0
    """Added to SAM's logits, since the mean of several outlines is a little tight."""
    empty_test: bool = True
    """Without it, whatever SAM outlines is found."""


ONCE, TWICE = Looks(), Looks(mirrored=True, again_up_to=1.0)

FAST = Preset(name="fast", looks=ONCE, members=(("sam-fast", ONCE),))
# The two segmenters err on different photos, so their mean beats either.
ACCURATE = Preset(name="accurate", looks=TWICE, members=(("sam-accurate", TWICE), ("sam-fast", ONCE)), lenience=0.5)
PAPER = Preset(
    name="paper",
    looks=Looks(close=False),
    exact=True,
    database="cod-paper",
    sam=SAM_LARGE,
    sam_size=1024,
    prompting=prompts.PAPER,
    empty_test=False,
)

PRESETS = {preset.name: preset for preset in (FAST, ACCURATE, PAPER)}
