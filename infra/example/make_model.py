"""Writes an MLServer model folder for scikit-learn's digits, and held-out reference inputs."""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split


def main(models: Path, reference: Path) -> None:
    inputs, labels = load_digits(return_X_y=True)
    train, held_out, labels, _ = train_test_split(inputs, labels, test_size=0.5, random_state=0)
    folder = models / "digits"
    folder.mkdir(parents=True, exist_ok=True)
    joblib.dump(LogisticRegression(max_iter=2_000).fit(train, labels), folder / "model.joblib")
    model = {
        "name": "digits",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "./model.joblib"},
    }
    (folder / "model-settings.json").write_text(json.dumps(model))
    server = {"parallel_workers": 0, "metrics_endpoint": None, "debug": False}
    (models / "settings.json").write_text(json.dumps(server))
    np.save(reference, held_out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
