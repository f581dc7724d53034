"""Races egoaco-jax against PyTorch, ONNX Runtime and OpenVINO, and prints Markdown tables of the outcome.

Run it in a checkout, on a quiet machine. It needs no dataset or network: weights are random, and footage is
synthetic. A contender that lacks a library is left out, with the reason. To have them all:

    pip install '.[reference]'               # on a GPU: '.[cuda,reference]'
    pip install --no-deps openvino           # without its telemetry, which is blocked here in any case

Each contender warms up in a process of its own, and is timed only if its results agree with those of its
race's first. They then take short turns, and are stopped in between. A figure is the median of the rounds'
ratios, and its spread is their range. "Against" is how many times as fast egoaco-jax is.

recipe       The three stages, weighted 60/60/30 by their epochs, from JPEGs on disk to updated weights. Ours
             is `train_and_evaluate`, held between steps. The first step's loss and gradient norm are
             checked, so nobody uses dropout. On a GPU the step is also timed alone, and against the rate
             of a large bfloat16 product.
inference    uint8 frames to logits, with three different copies of conv5_x. Ours is `model.logits`. The
             runtimes have their default settings, and the released form's `torch.onnx.export`.
timeline     `model.timeline` of a file, against `torch_laptop.py` with the same weights. Steps' labels and
             two clips' logits are checked.
laptop       `prepare` and `train_and_evaluate` with an empty feature store, and again after every noun and
             some boundaries have changed. PyTorch scales only the frames that it needs, encodes each once,
             and trains the same two heads for as many updates from memory. "With its features kept" is that
             run's time after the backbone. Everyone must have learnt the labels.
predict      The whole command with its caches warm, and `model.predict`, over `model.logits` of two views.
input        CPU time from stored JPEGs to training batches. Their size is checked, as their crops are random.
convolution  The two forms of LSTA's recurrent convolution.

An error is the largest difference over the largest value, or the share of labels that differ. It may be 1e-4
in float32 (1e-3 for a training step), and 0.1 in bfloat16 or int8. Warm-up runs from the start of a process
to its first results, with caches that were empty when the benchmark began.
"""

import argparse
import dataclasses
import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import machine, races
from benchmarks.report import markdown
from benchmarks.rounds import Arena, Failure
from benchmarks.turns import NEEDS
from benchmarks.workload import Workload
from egoaco_jax.console import say

_GPU_MINUTES = 9.5


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=list(races.PARTS), help="these parts, in this order")
    add("--device", choices=("auto", "cpu"), default="auto", help="by default a GPU, if there is one")
    add("--quick", action="store_true", help="tiny sizes, to try the command: its figures mean nothing")
    add("--rounds", type=int, help="in every race (default: 2 to 5)")
    add("--torch-compile", action=argparse.BooleanOptionalAction, help="when tuned (default: on a GPU)")
    add("--minutes", type=float, help=f"report what is done by then (default: {_GPU_MINUTES} on a GPU)")
    add("--json", type=Path, metavar="FILE", help="also save every round's time")
    args = parser.parse_args(argv)
    if args.rounds is not None and args.rounds < 1:
        parser.error("--rounds must be at least 1")
    return args


def _gpu(folder: Path) -> str:
    try:
        return Arena(Workload(gpu=True), folder).call(".machine:find_gpu")["name"]
    except Failure as failure:
        sys.exit(f"error: {failure}" + ": pip install '.[reference]'" * str(failure).startswith(NEEDS))


def main(argv: list[str] | None = None) -> None:
    args, start, outcomes = _parse(argv), time.monotonic(), {}
    with tempfile.TemporaryDirectory(prefix="egoaco-benchmark-") as folder:
        gpu = _gpu(Path(folder)) if args.device == "auto" else ""
        workload = Workload.choose(bool(gpu), args.quick)
        if args.torch_compile is not None:
            workload = dataclasses.replace(workload, torch_compile=args.torch_compile)
        minutes = args.minutes or (_GPU_MINUTES if gpu else None)
        arena = Arena(workload, Path(folder), minutes and start + 60 * minutes)
        names = dict.fromkeys(args.only or (races.ON_A_GPU if gpu else races.ON_A_CPU))
        parts = [races.PARTS[name](workload) for name in names]
        for title, race in (each for part in parts for each in part.races.items()):
            say(f"[{time.monotonic() - start:4.0f} s] {title}")
            outcomes[title] = arena.race(race.contenders, args.rounds or race.rounds)
    say(f"[{time.monotonic() - start:4.0f} s] done")
    print(markdown(machine.in_words(gpu), workload, parts, outcomes, arena.busy_cores))
    if args.json:
        args.json.write_text(json.dumps({"workload": workload, **outcomes}, default=dataclasses.asdict))
    failures = (outcome.failure for race in outcomes.values() for outcome in race.values())
    if any(failure and not failure.startswith(NEEDS) for failure in failures):
        sys.exit("error: a contender failed, ran out of time or gave wrong results: see the table of times")


if __name__ == "__main__":
    main()
