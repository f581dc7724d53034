"""`egoaco check`: whether this machine is right, and how fast."""

import argparse
import json
import os
import sys

import jax

from egoaco_jax import devices
from egoaco_jax.checkup.checking import check
from egoaco_jax.console import say
from egoaco_jax.process import tune_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a report to attach to a bug")


def run(args: argparse.Namespace) -> None:
    tune_process()
    jax.config.update("jax_enable_compilation_cache", False)  # The compiler is under test too.
    result = check(on_finding=lambda finding: say(f"Checked {finding.part}: {finding.status}"))
    if result.is_cut_short or devices.is_leader():
        print(json.dumps(result.to_json(), indent=2) if args.json else result, flush=True)
    if result.is_cut_short:
        os._exit(1)
    if not result.passed:
        sys.exit(1)
