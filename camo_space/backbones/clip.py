"""An open_clip ViT, each tower taken apart into embedding, blocks and read-out, so that prompts can go between."""

import json
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from camo_space.artifacts.catalog import Backbone
from camo_space.backbones.runtime import Statistics
from camo_space.concurrency import shared
from camo_space.errors import CamoSpaceError
from camo_space.hub.backbones import fetch


class NativeVision(nn.Module):
    """open_clip's own ViT, as in OpenAI's CLIP: a class token, then the patches."""

    prefix_tokens, has_pool = 1, False

    def __init__(self, visual: Any) -> None:
        super().__init__()
        self.visual, self.blocks, self.first_norm = visual, visual.transformer.resblocks, visual.ln_pre
        self.width, self.patch, self.size = visual.conv1.out_channels, visual.patch_size[0], visual.image_size[0]

    def embed(self, pixels: torch.Tensor) -> torch.Tensor:
        patches = self.visual.conv1(pixels).flatten(2).transpose(1, 2)
        class_token = self.visual.class_embedding.expand(len(pixels), 1, -1)
        return torch.cat([class_token, patches], dim=1) + self.visual.positional_embedding

    def read_out(self, tokens: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        pooled, _ = self.visual._pool(tokens)
        return pooled if self.visual.proj is None else pooled @ self.visual.proj


class TimmVision(nn.Module):
    """A timm ViT, as in SigLIP: patches, read by an attention pool."""

    def __init__(self, visual: Any) -> None:
        super().__init__()
        trunk = visual.trunk
        self.visual, self.blocks, self.first_norm = visual, trunk.blocks, trunk.norm_pre
        self.width, self.patch, self.size = (
            trunk.embed_dim,
            trunk.patch_embed.patch_size[0],
            trunk.patch_embed.img_size[0],
        )
        self.prefix_tokens, self.has_pool = trunk.num_prefix_tokens, trunk.attn_pool is not None

    def embed(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.visual.trunk._pos_embed(self.visual.trunk.patch_embed(pixels))

    def read_out(self, tokens: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        """`bias` (B x patches) is added to the pool's attention logits."""
        trunk = self.visual.trunk
        tokens = trunk.norm(tokens)
        if bias is None or not self.has_pool:
            return self.visual.head(trunk.forward_head(tokens))
        pooled = trunk.attn_pool(tokens[:, self.prefix_tokens :], attn_mask=bias[:, None, None])
        return self.visual.head(trunk.head(trunk.fc_norm(pooled)))


class TextTower:
    def __init__(self, text: Any, tokenizer: Any, device: str) -> None:
        self.text, self.tokenizer, self.device = text, tokenizer, device
        self.blocks = text.transformer.resblocks
        # SigLIP's tokenizer adds no start token, and CLIP's does.
        first, second = tokenizer(["a", "the"])
        self.first_word = int((first != second).int().argmax())

    def embed(self, sentences: list[str]) -> tuple[torch.Tensor, torch.Tensor]:
        """Token ids, and their embeddings with positions."""
        ids = self.tokenizer(sentences).to(self.device)
        return ids, self.text._embeds(ids)[0]

    def run(self, block: int, tokens: torch.Tensor) -> torch.Tensor:
        return self.blocks[block](tokens, attn_mask=self.text.attn_mask)

    def read_out(self, ids: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        from open_clip.transformer import text_global_pool

        pooled = self.text.ln_final(text_global_pool(tokens, ids, self.text.pool_type, self.text.eos_id))
        projection = self.text.text_projection
        if projection is None:
            return pooled
        return projection(pooled) if isinstance(projection, nn.Linear) else pooled @ projection


class Clip:
    """The weights are memory-mapped, so a tower takes memory only once it runs."""

    def __init__(self, backbone: Backbone, device: str) -> None:
        import open_clip
        from accelerate import init_empty_weights

        self.folder, self.device = fetch(backbone), device
        try:
            config = json.loads((self.folder / "open_clip_config.json").read_text(encoding="utf-8"))
            weights = load_file(self.folder / "open_clip_model.safetensors")
        except OSError as error:
            raise CamoSpaceError(
                f"{backbone.repo} is not an open_clip model with safetensors weights: {error}"
            ) from error
        settings = {name: value for name, value in config["model_cfg"].items() if name != "custom_text"}
        vision, text = settings["vision_cfg"], settings["text_cfg"]
        # These would have open_clip fetch and build further models, named by whoever wrote the config.
        foreign = (
            text.get("hf_model_name") or vision.get("timm_model_pretrained") or ":" in vision.get("timm_model_name", "")
        )
        if foreign or isinstance(vision.get("layers"), list) or "vit" not in vision.get("timm_model_name", "vit"):
            raise CamoSpaceError(
                f"{backbone.repo} is not a plain ViT with open_clip's own text tower. Name one that is."
            )
        with init_empty_weights():
            self.model = open_clip.CustomTextCLIP(**settings)
        weights = open_clip.model.convert_to_custom_text_state_dict(weights)
        self.model.load_state_dict({name: tensor.float() for name, tensor in weights.items()}, assign=True)
        self.model.eval().requires_grad_(False)
        visual = self.model.visual.to(device)
        self.vision = TimmVision(visual) if hasattr(visual, "trunk") else NativeVision(visual)
        preprocess = config.get("preprocess_cfg", {})
        self.statistics: Statistics = (
            tuple(preprocess.get("mean", open_clip.OPENAI_DATASET_MEAN)),
            tuple(preprocess.get("std", open_clip.OPENAI_DATASET_STD)),
        )
        self.width, self.text_width = settings["embed_dim"], self.model.text.width
        self.depth = min(len(self.vision.blocks), len(self.model.text.transformer.resblocks))
        self.logit_scale = float(self.model.logit_scale.exp())


@shared
def load_clip(backbone: Backbone, device: str) -> Clip:
    return Clip(backbone, device)


@shared
def load_text_tower(clip: Clip) -> TextTower:
    import open_clip

    return TextTower(clip.model.text.to(clip.device), open_clip.get_tokenizer(f"local-dir:{clip.folder}"), clip.device)
