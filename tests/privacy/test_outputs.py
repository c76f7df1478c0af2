import pytest

from ringfence.privacy.outputs import OutputSpec, parse_output, sources_of
from ringfence_schemas.errors import InputError


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("y=probabilities:3", OutputSpec("probabilities", (0, 1, 2))),
        ("y=label:cat|dog:of=p", OutputSpec("label", ("cat", "dog"), of="p")),
        ("y=label:-1,1:threshold=0.2", OutputSpec("label", (-1, 1), threshold=0.2)),
        ("y=label:007|7", OutputSpec("label", ("007", "7"))),
        ("y=value:-1.5..2e3:width=4", OutputSpec("value", range=(-1.5, 2000), width=4)),
        ("y=embedding:norm=12", OutputSpec("embedding", norm=12)),
    ],
)
def test_declarations(text, spec):
    assert parse_output(text) == ("y", spec)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y", "NAME=KIND"),
        ("y=scores", "probabilities, logits"),
        ("y=value", "declare the range"),
        ("y=value:5..1", "LOW below HIGH"),
        ("y=value:0..inf", "LOW below HIGH"),
        ("y=label:cat", "two or more"),
        ("y=label:threshold=0.2", "two classes"),
        ("y=embedding:norm=nan", "positive"),
        ("y=passthrough:3", "no option"),
    ],
)
def test_a_bad_declaration_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_output(text)


def test_labels_and_logits_restate_the_scores_beside_them():
    def sources(*texts):
        return sources_of(dict(map(parse_output, texts)))

    assert sources("l=label", "g=logits", "p=probabilities") == dict.fromkeys("lgp", "p")
    assert sources("l=label:of=l", "g=logits") == {"l": "l", "g": "g"}
    with pytest.raises(InputError, match="say which scores"):
        sources("l=label", "a=probabilities", "b=probabilities")
    with pytest.raises(InputError, match="cannot restate"):
        sources("l=label:of=v", "v=value:0..1")
