"""Public torch models as feature extractors, for images and text. torch loads on first use."""

import math
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from ringfence_schemas.errors import InputError

CHANNELS = (1, 3, 4)
MAX_TOKENS = 256
BATCH = 32
SMALLEST_SIDE, LARGEST_SIDE = 64, 224


class Pixels(msgspec.Struct, frozen=True):
    """How a flat row of numbers makes an image."""

    shape: tuple[int, int, int]
    channels_first: bool
    white: float  # 0 if the values are already standardised

    @classmethod
    def learn(cls, rows: np.ndarray, shape: tuple[int, ...]) -> Pixels:
        """From public `rows`, each a flattened array of `shape`. Flat rows must be square."""
        white = 0 if np.nanmin(rows) < 0 else 1 if np.nanmax(rows) <= 1 else 255
        if len(shape) == 2:
            return cls((1, shape[0], shape[1]), True, white)
        if len(shape) == 3 and (shape[0] in CHANNELS or shape[2] in CHANNELS):
            return cls((shape[0], shape[1], shape[2]), shape[2] not in CHANNELS, white)
        for channels in (1, 3):
            side = math.isqrt(rows.shape[1] // channels)
            if side >= 8 and channels * side * side == rows.shape[1]:
                first = cls((channels, side, side), True, white)
                last = cls((side, side, channels), False, white)
                # Read the right way, an image changes little from one line to the next.
                sample = np.nan_to_num(rows[:16].astype(np.float32))
                return min(first, last, key=lambda p: np.diff(p.planes(sample), axis=2).var())
        raise InputError(f"an image model needs images, and rows of shape {shape} are not")

    def planes(self, rows: np.ndarray) -> np.ndarray:
        """Images as (rows, channels, height, width), without alpha."""
        images = rows.reshape(-1, *self.shape)
        return (images if self.channels_first else images.transpose(0, 3, 1, 2))[:, :3]


class Backbone(msgspec.Struct, frozen=True):
    """A model on the Hugging Face hub or in a folder, and how to read features from it.

    A row's features depend on that row alone. The weights are not stored.
    """

    name: str
    pixels: Pixels | None = None  # None for text
    size: int = 0  # side that images are resized to; 0 keeps theirs, within 64 to 224
    layer: int | None = None  # index into the hidden states; None is the last output
    grid: int = 1  # a convolutional map is averaged over grid x grid cells

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """float32 features of texts or flat images. Raises `InputError` if the model is unfit."""
        model, processor = _load(self.name)
        if (model.main_input_name == "pixel_values") != (self.pixels is not None):
            given = "images" if self.pixels else "text"
            raise InputError(f"the model {self.name!r} does not take {given}")
        if not len(rows):
            blank = np.zeros((1, math.prod(self.pixels.shape))) if self.pixels else np.array([""])
            return self.encode(blank)[:0]
        import torch

        # Texts of like length share a batch, so that little of it is padding.
        order = np.arange(len(rows)) if self.pixels else np.argsort([len(text) for text in rows])
        batches = (rows[order[at : at + BATCH]] for at in range(0, len(rows), BATCH))
        with torch.inference_mode():
            if self.pixels:
                parts = [self._see(model, processor, self.pixels, batch) for batch in batches]
            else:
                parts = [self._read(model, processor, batch) for batch in batches]
        return torch.cat(parts).cpu().numpy()[np.argsort(order)]

    def _see(self, model: Any, processor: Any, pixels: Pixels, rows: np.ndarray) -> Any:
        import torch
        from torch.nn.functional import adaptive_avg_pool2d, interpolate

        mean, spread = torch.tensor(processor, device=model.device).view(2, -1, 1, 1)
        images = torch.from_numpy(np.nan_to_num(pixels.planes(rows).astype(np.float32)))
        images = images.to(model.device)
        side = self.size or _fixed_side(model.config)
        side = side or min(max(*images.shape[2:], SMALLEST_SIDE), LARGEST_SIDE)
        images = interpolate(images, (side, side), mode="bilinear", antialias=True)
        if pixels.white:
            images = ((images / pixels.white).clamp(0, 1) - mean) / spread
        states = self._states(model, pixel_values=images.clamp(-10, 10).expand(-1, 3, -1, -1))
        if states.ndim == 3:
            return states.mean(1)
        return adaptive_avg_pool2d(states, self.grid).flatten(1)

    def _read(self, model: Any, tokenizer: Any, texts: np.ndarray) -> Any:
        # Tokenizers refuse lone surrogates, and would read a huge text only to truncate it.
        valid = [text[: 16 * MAX_TOKENS].encode(errors="replace").decode() or " " for text in texts]
        limit = min(MAX_TOKENS, tokenizer.model_max_length)
        tokens = tokenizer(
            valid, padding=True, truncation=True, max_length=limit, return_tensors="pt"
        )
        tokens = tokens.to(model.device)
        mask = tokens["attention_mask"][..., None]
        return (self._states(model, **tokens) * mask).sum(1) / mask.sum(1)

    def _states(self, model: Any, **inputs: Any) -> Any:
        if self.layer is None:
            return model(**inputs).last_hidden_state
        states = model(**inputs, output_hidden_states=True).hidden_states
        if not -len(states) <= self.layer < len(states):
            raise InputError(f"{self.name!r} has {len(states)} layers, so none is {self.layer}")
        return states[self.layer]


def _fixed_side(config: Any) -> int:
    """The one size that a model with learned positions takes, or 0."""
    if timm := getattr(config, "pretrained_cfg", None):
        return int(timm["input_size"][-1]) if timm.get("fixed_input_size") else 0
    return 0 if config.model_type == "dinov2" else int(getattr(config, "image_size", 0))


@lru_cache(maxsize=4)
def _load(name: str) -> tuple[Any, Any]:
    """The model, and its tokenizer or the mean and spread of its colours."""
    try:
        import torch
        import transformers
    except ImportError:
        raise InputError(f"the model {name!r} needs torch: install ringfence[torch]") from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        # Neither pickled weights nor a repository's own code are ever run.
        model = transformers.AutoModel.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
        ).to("cuda" if torch.cuda.is_available() else "cpu")
        if timm := getattr(model.config, "pretrained_cfg", None):
            return model, (timm["mean"], timm["std"])
        if model.main_input_name == "pixel_values":
            colours = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            return model, (colours.image_mean, colours.image_std)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the model {name!r}: {cause}") from None
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return model.get_encoder() if model.config.is_encoder_decoder else model, tokenizer
