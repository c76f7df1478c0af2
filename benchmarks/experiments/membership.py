"""`ringfence audit membership` against real sidecars: a forest, a private head, a language model.

python -m benchmarks.experiments.membership
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from sklearn.ensemble import RandomForestClassifier
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks import datasets
from benchmarks.experiments.language import completions_server, write_texts
from benchmarks.experiments.tables import print_table
from ringfence_services.demo.model_server import model_server
from ringfence_services.launch import launch_sidecar

ROUTE = "/v2/models/m/infer"


def _ringfence(*arguments):
    command = [sys.executable, "-m", "ringfence_services", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def classifier(folder, records=1_000):
    """The same records train a forest, and a head that is certified at ε = 1."""
    images, labels = datasets.fashion_mnist()
    rows = images[:9_000].reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)).reshape(-1, 196)
    inside, outside = slice(2 * records), slice(3_000, 3_000 + 3 * records)
    for name, part in ("members", inside), ("others", outside):
        table = pa.table({"input": rows[part].tolist(), "label": labels[part]})
        pq.write_table(table, folder / f"{name}.parquet")
    reference, head = folder / "reference.npy", folder / "fashion.head"
    np.save(reference, rows[6_000:])
    forest = RandomForestClassifier(50, random_state=0).fit(rows[inside], labels[inside])
    privacy = "--epsilon", 1, "--delta", 1e-5, "--classes", 10, "--data-dir", folder
    _ringfence(
        "certify", folder / "members.parquet", "--reference", reference, *privacy, "-o", head
    )
    files = "--members", folder / "members.parquet", "--others", folder / "others.parquet"
    found = {}
    with (
        model_server(forest.predict_proba) as bare,
        model_server(lambda x: x, "features") as public,
    ):
        certified = "--protection", "head", "--head", head
        for name, flags in ("black-box", (bare,)), ("head, ε = 1", (public, *certified)):
            serve = "--model", "m", "--reference", reference, "--upstream", *flags
            with launch_sidecar(folder / name[:4], *serve) as sidecar:
                urls = "--url", sidecar.url + ROUTE, "--truth-url", bare + ROUTE
                sizes = "--records", records, "--accounts", 10
                found[name] = _ringfence("audit", "membership", *urls, *files, *sizes)
    return found


def language_model(folder, records=150, neighbours=5, epochs=2):
    """DistilGPT-2 is fine-tuned on the members, which are short sentences from film reviews."""
    sentences = [text for text in datasets.sentence_polarity()[0] if 60 < len(text) < 110]
    texts = np.random.default_rng(0).permutation(sentences).tolist()
    members, others, reference = texts[:records], texts[records : 2 * records], texts[-500:]
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def scores(prompts):
        batch = tokenizer(prompts, padding=True, return_tensors="pt")
        logits = model(**batch).logits[:, :-1].flatten(0, 1)
        targets = batch.input_ids[:, 1:]
        losses = torch.nn.functional.cross_entropy(logits, targets.flatten(), reduction="none")
        kept = batch.attention_mask[:, 1:].bool()
        return [-row[real] for row, real in zip(losses.view_as(targets), kept, strict=True)]

    def logprobs(prompts):
        with torch.inference_mode():
            return [row.tolist() for row in scores(prompts)]

    model.requires_grad_(False)
    optimiser = torch.optim.Adam(model.transformer.h[-2:].requires_grad_().parameters(), 3e-4)
    for start in list(range(0, records, 10)) * epochs:
        optimiser.zero_grad()
        (-torch.cat(scores(members[start : start + 10])).mean()).backward()
        optimiser.step()

    files = "--members", write_texts(folder / "in.jsonl", members)
    files += "--others", write_texts(folder / "out.jsonl", others)
    serve = "--model", "m", "--reference", write_texts(folder / "reference.jsonl", reference)
    with (
        completions_server(logprobs=logprobs) as bare,
        launch_sidecar(folder / "text", "--upstream", bare, *serve) as sidecar,
    ):
        urls = "--url", f"{sidecar.url}/v1/completions", "--truth-url", f"{bare}/v1/completions"
        sizes = "--neighbours", neighbours, "--accounts", 10
        return _ringfence("audit", "membership", *urls, *files, *sizes, "--model", "m")


def _rows(model, defence, outcomes, agreement):
    for attack, outcome in outcomes.items():
        rates = outcome["tpr_at_1_percent"], outcome["tpr_at_0.1_percent"], agreement
        *found, kept = ("–" if rate is None else f"{rate:.1%}" for rate in rates)
        auc, epsilon = f"{outcome['auc']:.3f}", f"{outcome['epsilon']:.2f}"
        yield model, defence, attack, outcome["answered"], auc, *found, epsilon, kept


def _all_rows(folder):
    found = classifier(folder)
    yield from _rows("forest", "none", found["black-box"]["undefended"], 1.0)
    for name, findings in found.items():
        model = "forest" if name == "black-box" else "last layer"
        yield from _rows(model, name, findings["attacks"], findings["honest_agreement"])
    text = language_model(folder)
    yield from _rows("DistilGPT-2", "none", text["undefended"], None)
    yield from _rows("DistilGPT-2", "Ringfence", text["attacks"], None)


def main():
    headings = ["Model", "Defence", "Attack", "Records answered", "AUC", "TPR at 1%", "TPR at 0.1%"]
    with tempfile.TemporaryDirectory() as folder:
        rows = _all_rows(Path(folder))
        print_table("Membership", [*headings, "ε at least", "Honest agreement"], rows)


if __name__ == "__main__":
    main()
