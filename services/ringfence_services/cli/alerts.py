"""`ringfence alerts`: print alerts, from Kafka or else from the history."""

import argparse
import time
from collections.abc import Iterator
from typing import get_args

import msgspec

from ringfence_schemas.decisions import Alert, AlertData, AlertKind, Evidence, iso
from ringfence_services.cli.options import add_settings, read_settings
from ringfence_services.cli.output import printable
from ringfence_services.cli.source import add_source_arguments, open_source
from ringfence_streams.settings import KafkaSettings

POLL_SECONDS = 2
_NEW = "SELECT * FROM alerts WHERE ts >= {since:Float64} ORDER BY ts, id"
_LATE_SECONDS = 86_400  # a replica that was cut off reports its events late


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--follow", action="store_true", help="go on printing them as they come")
    parser.add_argument("--json", action="store_true", help="print one CloudEvent a line")
    parser.add_argument(
        "--kind", action="append", choices=get_args(AlertKind), help="only these; may be repeated"
    )
    add_settings(parser, KafkaSettings, "Kafka, in place of the history")
    add_source_arguments(parser)


def run(args: argparse.Namespace) -> None:
    kafka = read_settings(args, KafkaSettings)
    if kafka.kafka:
        from ringfence_streams.subscription import read_alerts

        alerts = read_alerts(kafka, bool(args.follow))
    else:
        alerts = _from_history(args)
    for alert in alerts:
        if not args.kind or alert.kind in args.kind:
            line = f"{alert.time}  {alert.kind:<9}  {alert.subject}  {alert.data.summary}"
            print(msgspec.json.encode(alert).decode() if args.json else printable(line), flush=True)


def _from_history(args: argparse.Namespace) -> Iterator[Alert]:
    seen: set[str] = set()
    since = 0.0
    while True:
        with open_source(args) as query:
            rows = query(_NEW, {"since": since}).dicts()
        for row in (row for row in rows if row["id"] not in seen):
            evidence = row["evidence_kinds"], row["evidence_summaries"], row["evidence_strengths"]
            data = AlertData(
                summary=row["summary"],
                model=row["model"] or None,
                coalition=row["coalition"] or None,
                related=tuple(row["related"]),
                size=row["size"],
                accounts=tuple(row["accounts"]),
                family=row["family"] or None,
                evidence=tuple(map(Evidence, *evidence, strict=True)),
            )
            kind, subject = f"ringfence.{row['kind']}.v1", row["subject"]
            yield Alert(id=row["id"], type=kind, subject=subject, time=iso(row["ts"]), data=data)
        if not args.follow:
            return
        seen = {row["id"] for row in rows}
        since = max(since, rows[-1]["ts"] - _LATE_SECONDS) if rows else since
        time.sleep(POLL_SECONDS)
