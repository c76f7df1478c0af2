"""The protected model, which PRADA and FDINet look into."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier


class Victim:
    def __init__(self, rows, classes):
        self._centre, self._scale = rows.mean(0), rows.std() or 1.0
        self._network = MLPClassifier((128, 64), max_iter=25, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._network.fit((rows - self._centre) / self._scale, classes)

    def look(self, rows):
        """The hidden layers' activations, and the position of each row's predicted class."""
        network, layers = self._network, [(rows - self._centre) / self._scale]
        for weights, bias in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            layers.append(np.maximum(layers[-1] @ weights + bias, 0))
        scores = layers[-1] @ network.coefs_[-1] + network.intercepts_[-1]
        return layers[1:], scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0) * 1
