"""Random backbones of a few thousand weights, in the formats of the real ones."""

import json

import pytest


def save_clip(folder, vision, text, **settings):
    import open_clip
    import torch
    from safetensors.torch import save_model

    torch.manual_seed(0)
    text = {"context_length": 24, "width": 32, "heads": 2, "layers": 4, **text}
    config = {"embed_dim": 32, "vision_cfg": vision, "text_cfg": text, **settings}
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    model = open_clip.create_model(f"local-dir:{folder}", load_weights=False)
    save_model(model, folder / "open_clip_model.safetensors")
    return folder


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    vision = {"image_size": 64, "patch_size": 16, "width": 32, "head_width": 16, "layers": 4}
    return save_clip(tmp_path_factory.mktemp("tiny-clip"), vision, {})


@pytest.fixture(scope="session")
def tiny_sam(tmp_path_factory):
    import torch
    from transformers import Sam2Config, Sam2Model

    torch.manual_seed(0)
    hiera = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": [8, 16, 32, 64],
        "num_attention_heads_per_stage": [1, 1, 2, 2],
        "blocks_per_stage": [1, 1, 2, 1],
        "global_attention_blocks": [3],
        "window_size_per_stage": [8, 4, 4, 2],
    }
    config = Sam2Config(
        vision_config={"backbone_config": hiera, "backbone_channel_list": [64, 32, 16, 8], "fpn_hidden_size": 64},
        prompt_encoder_config={"hidden_size": 64},
        mask_decoder_config={"hidden_size": 64, "mlp_dim": 64, "iou_head_hidden_dim": 16},
        initializer_range=0.1,
    )
    folder = tmp_path_factory.mktemp("tiny-sam")
    Sam2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_dino(tmp_path_factory):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("tiny-dino")
    Dinov2Model(
        Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=112)
    ).save_pretrained(folder)
    return folder
