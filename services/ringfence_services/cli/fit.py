"""`ringfence fit`: learn a profile from reference inputs."""

import argparse

from ringfence_services.cli.arguments import add_encoder, add_log_arguments, check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        metavar="REFERENCE",
        help="ordinary inputs, never the training set: Parquet, JSON Lines, CSV or .npy",
    )
    parser.add_argument("-o", "--out", metavar="PROFILE", required=True, help="file to write")
    parser.add_argument(
        "--robust", action="store_true", help="REFERENCE is a query log, which may include attacks"
    )
    add_encoder(parser)
    add_log_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ringfence_services.files.reference import load_profile

    output = check_output(args.out, args.inputs)
    if args.robust:
        from ringfence_services.files.log import Log
        from ringfence_services.scan.warmup import learn_profile

        log = Log(args.inputs, columns=dict(args.column or ()), date_order=args.date_order)
        profile, _ = learn_profile(log, args.encoder)
        log.problems.show()
    else:
        profile = load_profile(args.inputs, args.encoder)
    size = output.write_bytes(profile.to_bytes())
    print(f"{output}: profile {profile.id}, {profile.space.kind} inputs, {size / 1000:,.0f} kB")
