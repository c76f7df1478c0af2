"""`ringfence audit extraction`: copy your own model through its endpoint."""

import argparse

from ringfence_schemas.errors import InputError
from ringfence_services.audit.command import add_shared_arguments, page_path, publish
from ringfence_services.audit.extraction.settings import ATTACK_NAMES, ExtractionSettings
from ringfence_services.audit.settings import EndpointSettings
from ringfence_services.cli.options import add_settings, read_settings

LEAST_ROWS = 30
MOST_VALUES = 400_000_000  # that a thief holds in memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", required=True, help="the inference route to attack")
    parser.add_argument(
        "--truth-url", required=True, metavar="URL", help="the undefended route; scores the copy"
    )
    parser.add_argument(
        "--data", required=True, metavar="FILE", help="real inputs that did not train the model"
    )
    parser.add_argument("--attack", required=True, choices=ATTACK_NAMES)
    parser.add_argument("--foreign", metavar="FILE", help="inputs for the attack `foreign`")
    add_settings(parser, ExtractionSettings, "attack")
    add_shared_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ringfence_services.audit.extraction.audit import audit
    from ringfence_services.audit.extraction.report import describe, draw
    from ringfence_services.audit.target import open_target
    from ringfence_services.audit.tensors import as_rows
    from ringfence_services.files.reference import read_reference

    settings = read_settings(args, ExtractionSettings)
    calling = read_settings(args, EndpointSettings)
    page = page_path(args, args.data, args.foreign)
    data, columns = as_rows(read_reference(args.data))
    if len(data) < LEAST_ROWS:
        raise InputError(f"{args.data}: an audit needs {LEAST_ROWS} rows, found {len(data)}")
    if settings.queries * data[:1].size > MOST_VALUES:
        most = MOST_VALUES // data[:1].size
        raise InputError(f"--queries: at most {most:,} for rows of {data[:1].size:,} values")
    foreign = None
    if args.foreign:
        foreign, names = as_rows(read_reference(args.foreign))
        alike = foreign.shape[1:] == data.shape[1:] and foreign.dtype.kind == data.dtype.kind
        if not alike or (names and columns and names != columns):
            raise InputError(f"{args.foreign} must have the same columns as {args.data}")
    with open_target(args.url, args.truth_url, calling, data[:1], columns) as target:
        findings = audit(target, data, args.attack, settings, foreign)
    publish(args, findings, describe(findings), page, lambda: draw(findings))
