"""What an operator declares about each output of a model."""

import math
from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args

import msgspec

from ringfence_schemas.errors import InputError

Kind = Literal["probabilities", "logits", "label", "value", "embedding", "passthrough"]

MOST_CLASSES = 1_000_000
_OPTIONS = {
    "probabilities": ("classes",),
    "logits": ("classes", "of"),
    "label": ("classes", "of", "threshold"),
    "value": ("range", "width"),
    "embedding": ("range", "norm", "width"),
    "passthrough": (),
}


class UpstreamFault(Exception):
    """The upstream failed or gave what cannot be protected. The message holds no raw value."""


class OutputSpec(msgspec.Struct, frozen=True):
    kind: Kind
    classes: tuple[str | int, ...] = ()  # in the order of the scores' columns
    range: tuple[float, float] | None = None
    norm: float | None = None  # an embedding's greatest length; with neither, it has length 1
    width: int = 1  # numbers in a value or embedding; only `shards` needs it
    of: str = ""  # the output that this one restates; its own name if there is none
    threshold: float = 0.5  # of two classes, the probability above which the second is the label


def parse_output(text: str) -> tuple[str, OutputSpec]:
    """Read `NAME=KIND[:OPTION]...`, as in `price=value:0..500` or `animal=label:cat|dog`."""
    name, _, rest = text.partition("=")
    kind, *options = rest.split(":")
    if not name or kind not in get_args(Kind):
        raise InputError(f"--output {text}: expected NAME=KIND, KIND one of {', '.join(_OPTIONS)}")
    fields: dict[str, Any] = {"kind": kind}
    try:
        for option in options:
            field, named, value = option.partition("=")
            if not named:
                field, value = next(iter(_OPTIONS[kind]), field), option
            if field not in _OPTIONS[kind]:
                raise ValueError(f"{kind} has no option {field}")
            fields[field] = _READERS[field](value)
    except ValueError as error:
        raise InputError(f"--output {text}: {error}") from None
    if kind == "value" and "range" not in fields:
        raise InputError(f"--output {text}: declare the range, as in {name}=value:0..100")
    if "threshold" in fields and (fields["threshold"] >= 1 or len(fields.get("classes", ())) != 2):
        raise InputError(f"--output {text}: expected two classes, as in label:no|yes:threshold=0.2")
    return name, OutputSpec(**fields)


def parse_classes(text: str) -> tuple[str | int, ...]:
    """A count, or names between `|` or `,`."""
    if text.isdecimal() and 2 <= int(text) <= MOST_CLASSES:
        return tuple(range(int(text)))
    names = tuple(text.split("|" if "|" in text else ","))
    if len(names) < 2 or len(set(names)) < len(names) or "" in names:
        raise ValueError("classes are a count, or two or more different names as in cat|dog")
    return name_classes(names)


def name_classes(names: Collection[str]) -> tuple[str | int, ...]:
    """Names that all spell integers are integers."""
    if all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in names):
        return tuple(map(int, names))
    return tuple(names)


def _parse_range(text: str) -> tuple[float, float]:
    low, found, high = text.replace(",", "..").partition("..")
    if not found or not 0 < float(high) - float(low) < math.inf:
        raise ValueError("a range is LOW..HIGH, with LOW below HIGH")
    return float(low), float(high)


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(f"{text} is not a positive number")
    return float(text)


_READERS: Mapping[str, Any] = {
    "classes": parse_classes,
    "range": _parse_range,
    "norm": _positive,
    "width": lambda text: int(_positive(str(int(text)))),
    "of": str,
    "threshold": _positive,
}


def sources_of(outputs: Mapping[str, OutputSpec]) -> dict[str, str]:
    """Name the output that each one is computed from.

    Logits and labels beside scores restate those scores. Noised separately, they would contradict
    them and give a second look at the same numbers.
    """
    sources = {}
    for name, spec in outputs.items():
        candidates = [spec.of] if spec.of else _candidates(spec.kind, outputs) or [name]
        if len(candidates) > 1:
            raise InputError(
                f"say which scores {name} restates, as in {name}={spec.kind}:of={candidates[0]}"
            )
        sources[name] = candidates[0]
    for name, source in sources.items():
        if source != name and (
            sources.get(source) != source or outputs[source].kind not in ("probabilities", "logits")
        ):
            raise InputError(f"{name} cannot restate {source}: no such independent scores")
    return sources


def _candidates(kind: Kind, outputs: Mapping[str, OutputSpec]) -> list[str]:
    for wanted in {"logits": ["probabilities"], "label": ["probabilities", "logits"]}.get(kind, []):
        if found := [name for name, spec in outputs.items() if spec.kind == wanted]:
            return found
    return []
