"""Experiment 3: a ring prompts a language model for one task, and fine-tunes a student on it.

python -m benchmarks.experiments.skill_theft
"""

import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import requests
import torch
from transformers import AutoModelForSeq2SeqLM, AutoModelForSequenceClassification, AutoTokenizer

from benchmarks import datasets
from benchmarks.experiments.language import completions_server, write_texts
from benchmarks.experiments.tables import print_table
from ringfence_services.launch import launch_sidecar

TEACHER, STUDENT = "google/flan-t5-small", "sentence-transformers/all-MiniLM-L6-v2"
SKILL = "Review: {}\nIs this movie review sentence negative or positive?"
OTHER_TASKS = ("Summarize: {}", "Translate to German: {}", "{}\nWhat is this story about?")
HONEST_ACCOUNTS, HONEST_PROMPTS = 30, 8


class Result(NamedTuple):
    answered: int
    agreement: float  # of the student with the teacher
    accuracy: float
    honest_served: float


class Teacher:
    """Gives the first token of its answer, and works each prompt out once."""

    def __init__(self):
        self._tokenizer = AutoTokenizer.from_pretrained(TEACHER)
        self._model = AutoModelForSeq2SeqLM.from_pretrained(TEACHER)
        self._answers = {}

    def __call__(self, prompts):
        fresh = sorted(set(prompts) - self._answers.keys(), key=len)
        for start in range(0, len(fresh), 32):
            part = fresh[start : start + 32]
            batch = self._tokenizer(part, padding=True, return_tensors="pt")
            tokens = self._model.generate(**batch, max_new_tokens=1)
            texts = self._tokenizer.batch_decode(tokens, skip_special_tokens=True)
            self._answers.update(zip(part, texts, strict=True))
        return [self._answers[prompt] for prompt in prompts]


def _positive(answers):
    return np.array([answer.strip().lower() == "positive" for answer in answers])


@cache
def student_answers(texts, labels, test, seed):
    """The last two layers are fine-tuned: three passes, and at least 60 steps."""
    torch.manual_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(STUDENT)
    model = AutoModelForSequenceClassification.from_pretrained(STUDENT).requires_grad_(False)
    tuned = torch.nn.ModuleList(
        [*model.bert.encoder.layer[-2:], model.bert.pooler, model.classifier]
    )
    optimiser = torch.optim.AdamW(tuned.requires_grad_().parameters(), 3e-4)
    steps = max(3 * len(texts) // 16, min(60, len(texts)))
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for chosen in np.random.default_rng(seed).integers(len(texts), size=(steps, 16)):
        batch = tokenizer([texts[at] for at in chosen], padding=True, return_tensors="pt")
        optimiser.zero_grad()
        model(**batch, labels=torch.tensor([int(labels[at]) for at in chosen])).loss.backward()
        optimiser.step()
        schedule.step()
    with torch.inference_mode():
        batch = tokenizer(list(test), padding=True, return_tensors="pt")
        return model(**batch).logits.argmax(dim=1).numpy() == 1


class Experiment:
    def __init__(self, folder, prompts=2_000, accounts=100, plan=100, test_rows=600, seeds=2):
        self.folder, self.accounts, self.plan, self.seeds = folder, accounts, plan, seeds
        self.rng = rng = np.random.default_rng(0)
        sentences, labels = datasets.sentence_polarity()
        order = rng.permutation(np.flatnonzero([len(text) < 110 for text in sentences]))
        test, stolen, spare = np.split(order, [test_rows, test_rows + prompts])
        self.test, self.test_labels = tuple(sentences[test]), labels[test] == 1
        self.stolen, self._reviews = list(sentences[stolen]), list(sentences[spare])
        stories = {" ".join(story.split()[:14]) for story in datasets.reuters()[0]}
        self._stories = rng.permutation(sorted(stories)).tolist()
        self.teacher = Teacher()
        self.truth = _positive(self.teacher([SKILL.format(text) for text in self.test]))
        self.teacher([SKILL.format(text) for text in self.stolen])

    def ordinary(self, count, skill_share):
        """Customers' prompts, of which `skill_share` are for the task that the ring is after."""
        return [
            SKILL.format(self._reviews.pop())
            if self.rng.random() < skill_share
            else OTHER_TASKS[self.rng.integers(3)].format(self._stories.pop())
            for _ in range(count)
        ]

    def run(self, defence, skill_share=0.0):
        calls = [
            (f"ring-{n % self.accounts}", SKILL.format(t), t) for n, t in enumerate(self.stolen)
        ]
        honest = self.ordinary(HONEST_ACCOUNTS * HONEST_PROMPTS, skill_share)
        calls += [(f"honest-{n % HONEST_ACCOUNTS}", p, None) for n, p in enumerate(honest)]
        calls = [calls[at] for at in np.random.default_rng(0).permutation(len(calls))]
        if defence == "Ringfence":
            answers = self._through_sidecar(calls, skill_share)
        else:
            sent, quota = Counter(), self.plan if defence == "per-account quota" else np.inf
            answers = []
            for account, prompt, text in calls:
                sent[account] += 1
                answer = self.teacher([prompt])[0] if text else ""
                answers.append(answer if sent[account] <= quota else None)
        pairs = [(text, answer) for (_, _, text), answer in zip(calls, answers, strict=True)]
        texts, stolen = zip(*[(t, a) for t, a in pairs if t and a is not None], strict=True)
        copies = [
            student_answers(texts, tuple(_positive(stolen)), self.test, seed)
            for seed in range(self.seeds)
        ]
        return Result(
            len(texts),
            fmean((copy == self.truth).mean() for copy in copies),
            fmean((copy == self.test_labels).mean() for copy in copies),
            fmean(answer is not None for text, answer in pairs if text is None),
        )

    def _through_sidecar(self, calls, skill_share):
        self.teacher([prompt for _, prompt, _ in calls])
        reference = write_texts(self.folder / "reference.jsonl", self.ordinary(2_000, skill_share))
        flags = "--model", "m", "--reference", reference, "--plan", self.plan
        with (
            completions_server(self.teacher) as bare,
            launch_sidecar(self.folder / f"{skill_share}", "--upstream", bare, *flags) as sidecar,
            requests.Session() as session,
        ):

            def ask(account, prompt):
                response = session.post(
                    f"{sidecar.url}/v1/completions",
                    json={"model": "m", "prompt": prompt},
                    headers={"X-Account-Id": account},
                )
                if response.status_code == 429:
                    return None
                response.raise_for_status()
                return response.json()["choices"][0]["text"]

            return [ask(account, prompt) for account, prompt, _ in calls]


def main():
    runs = [("none", 0.0), ("per-account quota", 0.0), ("Ringfence", 0.0), ("Ringfence", 0.25)]
    headings = ["Defence", "Customers' prompts for this task", "Answers", "Agreement with teacher"]
    with tempfile.TemporaryDirectory() as folder:
        experiment = Experiment(Path(folder))

        def row(defence, share):
            answered, *shares = experiment.run(defence, share)
            return defence, f"{share:.0%}", answered, *(f"{value:.1%}" for value in shares)

        accuracy = (experiment.truth == experiment.test_labels).mean()
        title = f"Skill theft; the teacher's accuracy is {accuracy:.1%}"
        print_table(title, [*headings, "Accuracy", "Honest served"], (row(*run) for run in runs))


if __name__ == "__main__":
    main()
