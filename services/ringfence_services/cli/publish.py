"""`ringfence publish`: detection and alerts from logged queries, with no sidecar."""

import argparse
import sys
from pathlib import Path

from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import Policy
from ringfence_services.cli.arguments import add_encoder, add_log_arguments
from ringfence_services.cli.options import add_settings, read_settings
from ringfence_services.logs import configure_logs
from ringfence_services.sidecar.front.settings import FrontSettings
from ringfence_streams.settings import KafkaSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG", nargs="?", help="Parquet, JSON Lines or CSV, compressed or not")
    add("--kserve", action="store_true", help="in place of LOG, receive KServe's logger events")
    add("--model", default="log", help="the name to file the queries under (default: log)")
    add("--reference", metavar="FILE", help="ordinary inputs, or a profile (default: from LOG)")
    add("--plan", metavar="N", help="the plan against which budget alerts are raised")
    add("--period-days", metavar="N", help="days after which budgets renew")
    add("--key-file", metavar="FILE", help="the deployment's secret (default: in the data dir)")
    add("--data-dir", type=Path, default="ringfence-data", help="for the key and the spool")
    add("--replace", action="store_true", help="make this key and profile the model's")
    add_encoder(parser)
    add_log_arguments(parser)
    add = parser.add_argument_group("with --kserve").add_argument
    add("--host", help="address to listen on (default: 127.0.0.1)")
    add("--port", help="port to listen on, or 0 for any free one (default: 8000)")
    add("--trusted-proxy", action="append", help="network of the loggers (default: loopback)")
    add("--account-header", help="logged header that names the caller (default: X-Account-Id)")
    add("--org-header", help="logged header that names an organisation")
    add_settings(parser, KafkaSettings, "Kafka")


def run(args: argparse.Namespace) -> None:
    if bool(args.log) == bool(args.kserve):
        raise InputError("give either a LOG or --kserve")
    if args.kserve and not args.reference:
        raise InputError("--kserve needs --reference")
    kafka, policy = read_settings(args, KafkaSettings), read_settings(args, Policy)
    front = read_settings(args, FrontSettings)
    kafka.client_options()
    configure_logs()

    import uvloop

    from ringfence_services.files.log import Log
    from ringfence_services.files.reference import load_profile
    from ringfence_services.publish import log
    from ringfence_services.publish.observer import Observer
    from ringfence_services.scan.warmup import learn_profile
    from ringfence_services.sidecar.home import read_key
    from ringfence_streams.admin import connect
    from ringfence_streams.clients import hush

    if not args.key_file:
        args.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    key = read_key(args.data_dir, args.key_file)
    profile = load_profile(args.reference, args.encoder) if args.reference else None
    if profile and args.kserve:
        from ringfence_services.publish import kserve

        model = Observer(args.model, profile, policy, key)
        uvloop.run(kserve.receive(kafka, model, front, args.data_dir, bool(args.replace)))
        return

    origin = log.origin_of(Path(args.log), args.model)
    hush()
    with connect(kafka):  # a command should fail where a server would wait
        pass
    space = profile.space if profile else None
    rows = Log(args.log, space, columns=dict(args.column or ()), date_order=args.date_order)
    model = Observer(args.model, profile or learn_profile(rows, args.encoder)[0], policy, key)
    publication = log.Publication(model, origin, rows, bool(args.replace))
    uvloop.run(log.publish(kafka, publication, rows.rows))
    rows.problems.show()
    print(f"published {publication.released - 1:,} rows as {origin}", file=sys.stderr)
