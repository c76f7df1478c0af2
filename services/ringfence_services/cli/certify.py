"""`ringfence certify`: fit a private last layer."""

import argparse
import fcntl
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from ringfence.monitor.backbones import Backbone, Pixels
from ringfence.monitor.layout import TableLayout, TextLayout, learn_layout
from ringfence.privacy.certificate import Certificate, Fits
from ringfence.privacy.head import Head
from ringfence.privacy.labels import Classes, spelling
from ringfence.privacy.outputs import name_classes, parse_classes
from ringfence.queries import Inputs, count_rows
from ringfence_schemas import codec
from ringfence_schemas.errors import InputError
from ringfence_services.cli.arguments import check_output
from ringfence_services.cli.options import add_settings, read_settings
from ringfence_services.files.overlap import mostly_within
from ringfence_services.files.reference import holds_profile
from ringfence_services.sidecar.frames import replace_file

Layout = TextLayout | TableLayout
Labelled = tuple[Inputs, np.ndarray]

ROWS_PER_REFERENCE_ROW = 5
MOST_CLASSES = 10_000
CHUNK = 1_024


class CertifySettings(msgspec.Struct, frozen=True, kw_only=True):
    epsilon: Annotated[float, Meta(ge=1e-3, le=100, description="ε of this fit (required)")]
    delta: Annotated[float, Meta(ge=1e-15, le=0.1, description="δ")] = 1e-5
    rows: Annotated[
        int,
        Meta(ge=0, le=10**12, description="a public estimate of TRAIN's rows; 0: 5 × reference"),
    ] = 0
    classes: Annotated[
        str, Meta(description="a count, or names as in cat|dog; else the public files' labels")
    ] = ""
    dataset: Annotated[
        str, Meta(description="names the records, so that refits add up; else TRAIN's name")
    ] = ""
    lifetime_epsilon: Annotated[
        float, Meta(ge=0, le=100, description="refuse fits that would together pass this ε")
    ] = 0
    data_dir: Annotated[str, Meta(description="where earlier fits are recorded")] = "ringfence-data"
    backbone: Annotated[
        str, Meta(description="public torch model, by name or folder, for images or text")
    ] = ""
    image_size: Annotated[
        int, Meta(ge=0, le=1024, description="side that images are resized to; 0: their own")
    ] = 0
    layer: Annotated[
        int, Meta(description="the backbone's hidden state to read; -1: its output")
    ] = -1
    cells: Annotated[
        int, Meta(ge=1, le=16, description="a convolutional map is pooled to cells × cells")
    ] = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("train", metavar="TRAIN", help="private rows: `input` and `label`")
    parser.add_argument(
        "--reference", metavar="FILE", required=True, help="public inputs (not a profile)"
    )
    parser.add_argument("-o", "--out", metavar="HEAD", required=True, help="file to write")
    parser.add_argument("--test", metavar="FILE", help="public labelled rows to score the head on")
    parser.add_argument("--json", action="store_true", help="print the certificate as JSON")
    add_settings(parser, CertifySettings, "privacy and features")


def run(args: argparse.Namespace) -> None:
    if args.epsilon is None:
        raise InputError("--epsilon is required")
    settings = read_settings(args, CertifySettings)
    output = check_output(args.out, args.train, args.reference, args.test)
    for public in filter(None, (args.reference, args.test)):
        if Path(public).resolve() == Path(args.train).resolve():
            raise InputError(f"{public} is the training set; the reference and test are public")
    if holds_profile(args.reference):
        raise InputError(f"{args.reference} is a profile; give the reference inputs themselves")

    reference, reference_labels = _read(args.reference)
    layout = learn_layout(reference)
    test = _read_labelled(args.test, layout) if args.test else None
    classes = _classes(settings.classes, [reference_labels, test and test[1]])
    backbone = _backbone(settings, layout, reference)
    rows = settings.rows or ROWS_PER_REFERENCE_ROW * count_rows(reference)
    dataset = settings.dataset or Path(args.train).name.partition(".")[0]

    folder = Path(settings.data_dir)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with (folder / "certificates.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        file = folder / "certificates"
        known = codec.unpack("fits", 1, file.read_bytes(), dict[str, Fits]) if file.exists() else {}
        fits = known.get(dataset, Fits())
        certificate = Certificate.plan(dataset, settings.epsilon, settings.delta, rows, fits.mus)
        known[dataset] = fits.adding(certificate, settings.lifetime_epsilon)

        train = _read_labelled(args.train, layout)
        private = layout.prepare(train[0])
        _check_public(args.reference, layout.prepare(reference), private)
        if test:
            _check_public(args.test, layout.prepare(test[0]), private)
        del private
        _report_strays(train[1], classes)
        if backbone:
            reference = _encode(backbone, layout, reference, "reference")
            train = _encode(backbone, layout, train[0], "training rows"), train[1]
            test = test and (_encode(backbone, layout, test[0], "test rows"), test[1])
        head = Head.fit(train, (reference, reference_labels), classes, certificate, backbone)
        replace_file(file, codec.pack("fits", 1, known))  # charged before anything is released
    replace_file(output, head.to_bytes())

    result = certificate.summary() | {
        "classes": list(classes),
        "dimension": head.features.width,
        "test_accuracy": test and head.accuracy(*test),
    }
    print(json.dumps(result) if args.json else _describe(output, result))


def _read(path: str, layout: Layout | None = None) -> tuple[Inputs, np.ndarray | None]:
    """Columns are read as the reference's are, and labels as text: no row may affect another."""
    from ringfence_services.files.labelled import read_whole
    from ringfence_services.files.shape import Shape

    inputs, table = read_whole(path, Shape.of_layout(layout) if layout else None, labelled=True)
    return inputs, table["label"].to_numpy() if "label" in table.column_names else None


def _read_labelled(path: str, layout: Layout) -> Labelled:
    inputs, labels = _read(path, layout)
    if labels is None:
        raise InputError(f"{path} has no column `label`")
    return inputs, labels


def _classes(declared: str, public: list[np.ndarray | None]) -> tuple[str | int, ...]:
    found = {
        spelling(label) for labels in public if labels is not None for label in labels.tolist()
    }
    if not declared and len(found) < 2:
        raise InputError(
            "which classes exist may not be read from the private rows: give --classes, "
            "as in --classes 10 or --classes 'cat|dog', or labels in --reference or --test"
        )
    try:
        classes = parse_classes(declared) if declared else tuple(sorted(name_classes(found)))
    except ValueError as error:
        raise InputError(f"--classes: {error}") from None
    if len(classes) > MOST_CLASSES:
        raise InputError(f"{len(classes):,} classes are more than the {MOST_CLASSES:,} allowed")
    return classes


def _check_public(path: str, public: np.ndarray, private: np.ndarray) -> None:
    if mostly_within(public, private):
        raise InputError(f"{path} is public, but most of its rows are in the training set")


def _report_strays(labels: np.ndarray, classes: tuple[str | int, ...]) -> None:
    strays = int((Classes("label", classes).columns(labels) < 0).sum())
    if strays == len(labels):
        raise InputError("no training row has one of the classes; check --classes")
    if strays:
        print(
            f"{strays:,} training rows have none of the classes, and are left out", file=sys.stderr
        )


def _backbone(settings: CertifySettings, layout: Layout, reference: Inputs) -> Backbone | None:
    if not settings.backbone:
        return None
    pixels = None
    if isinstance(layout, TableLayout):
        pixels = Pixels.learn(layout.prepare(reference), layout.shape)
    layer = None if settings.layer == -1 else settings.layer
    return Backbone(settings.backbone, pixels, settings.image_size, layer, settings.cells)


def _encode(backbone: Backbone, layout: Layout, inputs: Inputs, name: str) -> np.ndarray:
    from tqdm import tqdm

    rows = layout.prepare(inputs)
    starts = tqdm(range(0, len(rows), CHUNK), name, unit_scale=CHUNK, unit=" rows", disable=None)
    return np.concatenate([backbone.encode(rows[start : start + CHUNK]) for start in starts])


def _describe(output: Path, result: dict[str, Any]) -> str:
    lines = [
        "{output}: ε = {epsilon:g}, δ = {delta:g} for any number of queries",
        "sensitivity {sensitivity:.4g}, noise {noise:g}, {dimension} features",
    ]
    if result["fits"] > 1:
        lines.append("the {fits} fits on {dataset} together have ε = {total_epsilon:.3g}")
    if result["test_accuracy"] is not None:
        lines.append("test accuracy {test_accuracy:.1%}")
    return "\n".join(lines).format(output=output, **result)
