"""The tasks that the certified protections are measured on, split into private, public and test."""

import hashlib
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_breast_cancer

from benchmarks import datasets
from ringfence.monitor.backbones import Backbone, Pixels

DELTA = 1e-5


class Task(NamedTuple):
    train: tuple[np.ndarray, np.ndarray]
    reference: np.ndarray  # public, without labels
    test: tuple[np.ndarray, np.ndarray]
    classes: tuple[int, ...]


def _split(inputs, labels, train, reference):
    end = train + reference
    classes = tuple(range(labels.max() + 1))
    test = inputs[end:], labels[end:]
    return Task((inputs[:train], labels[:train]), inputs[train:end], test, classes)


def _shuffled(inputs, labels):
    order = np.random.default_rng(0).permutation(len(labels))
    return inputs[order], labels[order]


def _features(backbone, inputs):
    """Cached, since the backbone takes most of the time."""
    name = hashlib.sha256(f"{backbone}{inputs.shape}".encode()).hexdigest()[:16]
    file = datasets.CACHE / f"features-{name}.npy"
    if not file.exists():
        starts = range(0, len(inputs), 2_000)
        parts = [backbone.encode(inputs[at : at + 2_000]).astype(np.float16) for at in starts]
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, np.concatenate(parts))
    return np.load(file).astype(np.float32)


def fashion_pixels():
    return _split(*datasets.fashion_mnist(), 50_000, 10_000)


def fashion():
    """As from `--backbone timm/resnet18.a1_in1k --image-size 96 --layer -2 --cells 3`."""
    images, labels = datasets.fashion_mnist()
    pixels = Pixels.learn(fashion_pixels().reference, (28, 28))
    backbone = Backbone("timm/resnet18.a1_in1k", pixels, size=96, layer=-2, grid=3)
    return _split(_features(backbone, images), labels, 50_000, 10_000)


def sentences():
    texts, labels = _shuffled(*datasets.sentence_polarity())
    backbone = Backbone("sentence-transformers/all-MiniLM-L6-v2")
    return _split(_features(backbone, texts), labels, 7_500, 1_500)


def spambase():
    return _split(*_shuffled(*datasets.spambase()), 3_000, 600)


def breast_cancer():
    return _split(*_shuffled(*load_breast_cancer(return_X_y=True)), 350, 70)
