"""The neighbourhood attack: a model finds its training texts easier than their variants."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from ringfence_schemas.errors import InputError
from ringfence_services.audit.endpoint import Endpoint

CANDIDATES = 20
CONTEXT_CHARACTERS = 300  # on each side of the masked word

_WORD = re.compile(r"[^\W\d_]+")


class _Logprobs(msgspec.Struct):
    token_logprobs: list[float | None]


class _Choice(msgspec.Struct):
    index: int
    logprobs: _Logprobs | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]


class LossEndpoint(Endpoint):
    """An OpenAI-compatible completions route, asked to echo each text's log-probabilities."""

    model = ""

    def infer(self, account: str, rows: np.ndarray) -> np.ndarray | None:
        """Each text's mean loss, or None if the route refuses or keeps the scores back."""
        request: dict[str, Any] = {"prompt": rows.tolist(), "max_tokens": 0, "echo": True}
        request |= {"logprobs": 1} | ({"model": self.model} if self.model else {})
        status, _, body = self._call("POST", self._path, account, msgspec.json.encode(request))
        self.statuses[status] += 1
        if status != 200:
            self.complaint = f"{status}: {body[:300].decode(errors='replace')!r}"
            return None
        try:
            choices = msgspec.json.decode(body, type=_Completion).choices
        except msgspec.DecodeError as error:
            raise InputError(f"{self.url} did not give a completion: {error}") from None
        scored = {c.index: c.logprobs.token_logprobs for c in choices if c.logprobs}
        if sorted(scored) != list(range(len(rows))):
            self.complaint = "200, without log-probabilities"
            return None
        known = ([p for p in scored[at] if p is not None] or [0.0] for at in range(len(rows)))
        return np.array([[-np.mean(logprobs)] for logprobs in known])


def with_neighbours(texts: Sequence[str], name: str, count: int, seed: int) -> np.ndarray:
    """One row for each text: itself, then `count` variants with one word replaced."""
    try:
        from transformers import pipeline
    except ImportError:
        raise InputError("the neighbourhood attack needs the `torch` extra") from None
    try:
        fill: Any = pipeline("fill-mask", name, top_k=CANDIDATES, device="cpu")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the masked language model {name!r}: {error}") from None
    rng, mask, rows = np.random.default_rng(seed), fill.tokenizer.mask_token, []
    for text in texts:
        words = list(_WORD.finditer(text))
        chosen = [words[at] for at in rng.permutation(len(words))[:count]]
        masked = [
            text[: word.start()][-CONTEXT_CHARACTERS:].replace(mask, "")
            + mask
            + text[word.end() :][:CONTEXT_CHARACTERS].replace(mask, "")
            for word in chosen
        ]
        guesses = fill(masked, batch_size=count) if masked else []
        guesses = [guesses] if len(masked) == 1 else guesses  # a list of one comes back unwrapped
        variants = [
            text[: word.start()] + other + text[word.end() :]
            for word, found in zip(chosen, guesses, strict=True)
            for other in _replacements(word[0], found)[:1]
        ]
        rows.append([text, *np.resize(np.array(variants or [text], object), count)])
    return np.array(rows, object)


def _replacements(word: str, guesses: list[dict[str, Any]]) -> list[str]:
    others = (guess["token_str"].strip() for guess in guesses)
    return [
        other.capitalize() if word[0].isupper() else other
        for other in others
        if _WORD.fullmatch(other) and other.lower() != word.lower()
    ]
