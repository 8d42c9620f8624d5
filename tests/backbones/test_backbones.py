import numpy as np
import open_clip
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from camo_space.artifacts.catalog import SAM_TINY, SIGLIP, Backbone
from camo_space.backbones import sam
from camo_space.backbones.clip import ClipFiles
from camo_space.backbones.modules.clip import load_clip
from camo_space.backbones.modules.sam import load_sam
from camo_space.backbones.modules.weights import normalise
from camo_space.imaging.photos import load_photo
from camo_space.imaging.views import PLAIN
from camo_space.runtime.devices import Runtime

EXACT, QUICK = Runtime("cpu", "fp32"), Runtime("cpu", "int8")


def test_our_prompting_is_the_stock_models(photo_path):
    pixels = PLAIN.render(load_photo(photo_path).working, 1024)[None]
    maps = sam.map_inputs(sam.sam_encoder(SAM_TINY, 1024, EXACT)(pixels)[0])
    logits = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)
    prompt = sam.Prompt([(0.5, 0.25, True), (0.125, 0.75, False)], mask_logits=logits)
    stock = load_sam(SAM_TINY, "cpu")(
        normalise(torch.tensor(pixels)),
        input_points=torch.tensor([[[[511.5, 255.5], [127.5, 767.5]]]]),
        input_labels=torch.tensor([[[1, 0]]]),
        input_masks=torch.from_numpy(logits)[None, None],
        multimask_output=False,
    )
    ours = sam.PromptedSam(SAM_TINY, 1024, EXACT).decode(maps, prompt)
    np.testing.assert_allclose(ours, stock.pred_masks[0, 0], atol=2e-3)


@pytest.mark.parametrize("alternatives", [False, True])
def test_the_converted_decoder_takes_any_number_of_points_and_an_optional_mask(photo_path, alternatives):
    pixels = PLAIN.render(load_photo(photo_path).working, sam.FAST_SIZE)[None]
    maps, random = sam.map_inputs(sam.sam_encoder(SAM_TINY, sam.FAST_SIZE, QUICK)(pixels)[0]), np.random.default_rng(0)
    quick, exact = (sam.PromptedSam(SAM_TINY, sam.FAST_SIZE, how, alternatives=alternatives) for how in (QUICK, EXACT))
    for count, box, masked in ((1, None, False), (0, (0.2, 0.2, 0.7, 0.8), True), (2, None, True), (100, None, False)):
        points = [(*random.random(2), bool(index % 2 == 0)) for index in range(count)]
        prompt = sam.Prompt(points, box, random.normal(size=(112, 112)) if masked else None)
        answer = quick.decode(maps, prompt)
        assert answer.shape == (3 if alternatives else 1, 112, 112)
        np.testing.assert_allclose(answer, exact.decode(maps, prompt), atol=5e-3)


@pytest.fixture(scope="module")
def tokenizers(tiny_clip):
    clips = [load_clip(backbone, "cpu") for backbone in (SIGLIP, Backbone(repo=str(tiny_clip)))]
    return [(clip.tokenizer, open_clip.get_tokenizer(f"local-dir:{clip.folder}")) for clip in clips]


@given(st.text("abcXYZ019 -_.,'()/!\u00e9\u00df\u86d9\u0436", max_size=100))
@example("Darwin's leaf-tailed gecko (Uroplatus_sp. 12)")
def test_our_tokenizers_are_open_clip_s(tokenizers, name):
    for ours, stock in tokenizers:
        assert ours.encode(sentence := f"a photo of a {name}.").ids == stock([sentence])[0].tolist()


def test_the_token_table_s_rows_are_the_model_s():
    ids, words = ClipFiles(SIGLIP).embed(["a frog", "\u86d9"])
    table = load_clip(SIGLIP, "cpu").model.text.token_embedding.weight
    np.testing.assert_allclose(words, table[torch.tensor(ids)], rtol=1e-3, atol=1e-6)
