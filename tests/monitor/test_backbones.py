import numpy as np
import pytest

from benchmarks.faithfulness.calibration import charged_share, strange_share
from ringfence.monitor.backbones import Backbone, Pixels
from ringfence.monitor.space import Space
from ringfence_schemas import codec
from ringfence_schemas.errors import InputError

RESNET, MINILM = "timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2"


def test_an_image_model_encodes_for_the_monitor(images):
    fitted = Space.fit(images.reference[:200], encoder=RESNET)
    space = codec.unpack("space", 1, codec.pack("space", 1, fitted), Space)
    assert space.is_slow
    assert strange_share(space, images.fresh[:60]) < 0.05
    assert charged_share(space, images.fresh[:60]) > 0.8
    assert charged_share(space, images.fresh[:1].repeat(60, 0)) < 0.3
    assert space.encode(space.prepare(images.fresh[:0])).shape == (0, 513)


def test_a_text_model_reads_meaning_whatever_the_batch():
    texts = np.array(
        ["The film was wonderful.", "Oil prices fell.", "A great movie", "\ud800"], object
    )
    features = Backbone(MINILM).encode(texts)
    distances = np.linalg.norm(features - features[0], axis=1)
    assert distances[2] < 0.8 * distances[1]
    np.testing.assert_allclose(Backbone(MINILM).encode(texts[2:3]), features[2:3], atol=1e-4)


def test_a_model_loads_from_a_folder(tmp_path, texts):
    from transformers import AutoTokenizer, BertConfig, BertModel

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(intermediate_size=16, **sizes)).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(MINILM).save_pretrained(tmp_path)
    space = Space.fit(texts.reference[:200], encoder=str(tmp_path))
    assert space.kind == "text"
    assert space.encode(texts.fresh[:3]).shape == (3, 17)


@pytest.mark.parametrize("first", [True, False])
def test_the_layout_of_flat_colour_images_is_found(images, first):
    planes = images.fresh[:48].reshape(16, 3, 28, 28)
    flat = (planes if first else planes.transpose(0, 2, 3, 1)).reshape(16, -1)
    np.testing.assert_array_equal(Pixels.learn(flat, flat.shape[1:]).planes(flat), planes)


def test_unfit_models_and_inputs_name_their_cause(tmp_path, texts, numbers, categories):
    for world, name, cause in [
        (texts, RESNET, "does not take text"),
        (texts, str(tmp_path), "cannot load the model"),
        (numbers, RESNET, "needs images"),
        (categories, RESNET, "not a table"),
    ]:
        with pytest.raises(InputError, match=cause):
            Space.fit(world.reference[:30], encoder=name)
