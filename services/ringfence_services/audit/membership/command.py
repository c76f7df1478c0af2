"""`ringfence audit membership`: can your endpoint's callers tell who is in the training data?"""

import argparse

from ringfence_schemas.errors import InputError
from ringfence_services.audit.command import add_shared_arguments, page_path, publish
from ringfence_services.audit.membership.settings import ATTACK_NAMES, MembershipSettings
from ringfence_services.audit.settings import EndpointSettings
from ringfence_services.cli.options import add_settings, read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", required=True, help="the inference or completions route to attack")
    parser.add_argument("--truth-url", metavar="URL", help="the undefended route, to compare with")
    parser.add_argument(
        "--members", required=True, metavar="FILE", help="records that trained the model"
    )
    parser.add_argument(
        "--others", required=True, metavar="FILE", help="records of the same kind that did not"
    )
    parser.add_argument(
        "--attack", choices=ATTACK_NAMES, help="default: every one that suits the route and files"
    )
    add_settings(parser, MembershipSettings, "attack")
    add_shared_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ringfence_services.audit.membership.audit import Records
    from ringfence_services.audit.membership.report import describe, draw
    from ringfence_services.audit.membership.targets import audit_classifier, audit_language_model
    from ringfence_services.audit.tensors import as_rows
    from ringfence_services.files.labelled import read_whole
    from ringfence_services.files.overlap import mostly_within

    settings = read_settings(args, MembershipSettings)
    calling = read_settings(args, EndpointSettings)
    page = page_path(args, args.members, args.others)

    def read(path: str) -> tuple[Records, tuple[str, ...]]:
        inputs, table = read_whole(path, None, labelled=True)
        rows, columns = as_rows(inputs)
        labelled = "label" in table.column_names
        labels = table["label"].to_numpy(zero_copy_only=False) if labelled else None
        return Records(rows, labels), columns

    (members, columns), (others, other_columns) = read(args.members), read(args.others)
    if members.rows.shape[1:] != others.rows.shape[1:] or columns != other_columns:
        raise InputError(f"{args.others} must have the same columns as {args.members}")
    if mostly_within(others.rows, members.rows):
        raise InputError(f"most rows of {args.others} are in {args.members}, and so are members")
    if members.labels is None or others.labels is None:
        members, others = Records(members.rows), Records(others.rows)
    urls, files = (args.url, args.truth_url), (members, others)
    if args.attack == "neighbourhood" or (not args.attack and args.url.endswith("/completions")):
        findings = audit_language_model(urls, files, settings, calling)
    else:
        suitable = ["confidence"] if members.labels is None else ["confidence", "shadow"]
        names = [args.attack] if args.attack else suitable
        findings = audit_classifier(urls, files, columns, names, settings, calling)
    publish(args, findings, describe(findings), page, lambda: draw(findings))
