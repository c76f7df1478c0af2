"""Text classification, embeddings and generation."""

import json

import numpy as np
import openai
import pytest

from tests.front import marked
from tests.front.callers import account, everything_in, post, recorded, texts
from tests.front.marked import VECTOR, assert_unmarked


@pytest.fixture
def client(sidecar):
    options = {"api_key": "k", "default_headers": account(), "max_retries": 0}
    with openai.OpenAI(base_url=f"{sidecar.url}/v1", **options) as client:
        yield client


def chat(text=None):
    return {"model": "writer", "messages": [{"role": "user", "content": text or texts(1)[0]}]}


@pytest.mark.parametrize(
    ("route", "inputs", "shape", "charged"),
    [
        ("/predict", texts(1)[0], (3,), 1),
        ("/predict", texts(2), (3,), 1),  # one pair
        ("/predict", [texts(1), texts(2)], (2, 3), 2),
        ("/", texts(2), (2, 3), 2),
        ("", texts(3), (3, 3), 3),
    ],
)
def test_classification_is_ranked_by_noisy_scores(sidecar, route, inputs, shape, charged):
    response = post(f"{sidecar.url}/models/text{route}", {"inputs": inputs})
    assert_unmarked(everything_in(response))
    assert np.shape(response.json()) == shape
    for row in np.reshape(response.json(), (-1, 3)):
        scores = [each["score"] for each in row]
        assert scores == sorted(scores, reverse=True)
        assert sum(scores) == pytest.approx(1)
    assert recorded(sidecar, response, "rows") == [charged]


def test_top_k_is_taken_after_the_noise(sidecar, seen):
    body = {"inputs": texts(2), "parameters": {"top_k": 1}}
    assert np.shape(post(f"{sidecar.url}/models/text/", body).json()) == (2, 1)
    assert json.loads(seen[0].body)["parameters"] == {"top_k": None}


def test_an_upstream_that_names_only_its_best_class_is_not_relayed(sidecar):
    response = post(f"{sidecar.url}/models/text/predict", {"inputs": "only the best"})
    assert (response.status_code, response.json()["error_type"]) == (502, "Backend")
    assert "cat" not in response.text


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}, {"dimensions": 3}])
def test_embeddings(client, options):
    raw = client.embeddings.with_raw_response.create(
        model="org/embedder", input=texts(20), **options
    )
    assert_unmarked(raw.content)
    vectors = np.array([each.embedding for each in raw.parse().data])
    assert vectors.shape == (20, options.get("dimensions", 4))
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=0.02)
    assert np.allclose(np.median(vectors, axis=0), VECTOR[: vectors.shape[1]], atol=0.2)
    assert raw.parse().usage.total_tokens == 3


def test_chat_and_completions_keep_their_text_and_lose_their_scores(client):
    said = client.chat.completions.with_raw_response.create(**chat(), logprobs=False)
    written = client.completions.with_raw_response.create(model="writer", prompt=texts(1)[0])
    assert (
        said.parse().choices[0].message.content == written.parse().choices[0].text == "Hello there"
    )
    assert b"673" not in said.content.partition(b'"choices"')[2]
    assert b"logprobs" not in said.content + written.content
    assert said.headers["Ringfence-Noise"] == "0"
    assert "writer" in [model.id for model in client.models.list()]


def test_a_stream_is_relayed_as_it_comes(client, upstream):
    upstream.resume.clear()
    try:
        chunks = client.chat.completions.create(**chat(), stream=True)
        first = next(chunks)
    finally:
        upstream.resume.set()
    choices = [chunk.choices[0] for chunk in [first, *chunks]]
    assert [choice.delta.content for choice in choices] == ["Hello", " there"]
    assert "0.673" not in repr([first, choices])


def test_an_error_in_a_stream_is_not_relayed(sidecar):
    body = chat() | {"stream": True, "seed": marked.FAIL}
    response = post(f"{sidecar.url}/v1/chat/completions", body)
    assert "mid-stream" in response.text
    assert "0.673" not in response.text
    assert "[DONE]" not in response.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prompt": "a cat " * 10_000, "n": 128}, "--max-characters"),
        ({"prompt": ["a"] * 1_100_000}, "1,000,000 values"),
    ],
)
def test_too_much_text_is_refused_before_it_is_encoded(sidecar, seen, options, cause):
    response = post(f"{sidecar.url}/v1/completions", {"model": "writer"} | options)
    assert (response.status_code, seen) == (413, [])
    assert cause in response.text


def test_chat_and_completions_share_a_budget(client):
    client.completions.create(model="writer", prompt=texts(5), n=2)
    with pytest.raises(openai.RateLimitError):
        for _ in range(45):
            client.chat.completions.create(**chat())


def test_a_system_prompt_is_read_when_it_is_new(sidecar):
    url, question = (
        f"{sidecar.url}/v1/chat/completions",
        "the cat sat on the red mat not very fast a dog",
    )
    body = chat(question)
    body["messages"].insert(0, {"role": "system", "content": "zyx qwv 123 jjk " * 40 + "ÄÖÜ"})
    caller = account()
    first, second = post(url, body, caller), post(url, body, caller)
    assert recorded(sidecar, first, "off_support") == [1]
    assert recorded(sidecar, second, "off_support") == [0]
