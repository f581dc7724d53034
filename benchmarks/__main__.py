"""Races egoaco-jax against PyTorch, as released and tuned, and prints Markdown tables of one run.

It needs no dataset or network, only the `reference` extra. Run it in a checkout, on a quiet machine.

The work is EgoACO R2D-34 with T = 20, 224² crops and EPIC-55's classes, at batch 32 on one GPU and 2 on a
CPU. All contenders get the same random weights and the same synthetic JPEGs, and each has its own process.

- Correctness comes first: each head against the authors' numbers, and the whole models against each other,
  to 1e-4 in float32. If that fails, nothing is timed. The timed programs' own logits are compared as well.
- The step alone runs on a batch that is on the device, with the optimizer's update. It is the median of
  three rounds.
- End to end, a new loader reads, decodes, crops and transfers each batch, on all cores. Its start-up is not
  timed. The files are in the page cache; logging and checkpoints are left out.
- A view is 20 frames. Training takes one view of a clip; inference takes the paper's two, with three
  different conv5_x copies, and end to end it is the evaluation.
- The recipe weights the three stages' times 60/60/30, by their epochs.
- Waiting for input is the share of the end-to-end time that the step alone does not explain. On a CPU that
  includes the loader's use of the cores, and the noise of a few steps.
- The matrix rate is the best that any contender gets from a large square product, in bfloat16 on a GPU. A
  contender's share of it counts the FLOPs that the job needs, so Winograd's savings can take it past 100%.
- Compile time is the first step less a later one, with empty caches; in eager PyTorch it is warm-up.
- Peak memory is the allocator's on a GPU, and the main process's resident size on a CPU. It is the peak so
  far, with the jobs in the order shown.
- Input per core is training frames per second of CPU time, from files or shards to a batch.
- On a CPU, egoaco-jax and tuned PyTorch both make glibc keep freed memory, and tuned PyTorch uses bfloat16
  only if the processor has it. `torch_released` and `torch_tuned` describe the two forms.

A figure that cannot be had is replaced by the reason, and the rest goes on. The report warns if other
processes used the machine, because that slows PyTorch most.
"""

import argparse
import dataclasses
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import parts
from benchmarks.report import Report
from benchmarks.workload import JOBS, Workload
from egoaco_jax.console import say

_GPU_MINUTES = 9.5
_JOBS = {job.replace(" ", ""): job for job in JOBS}


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "--only",
        nargs="+",
        choices=list(parts.PARTS)[1:],
        help="these parts (convolution: by default on a GPU)",
    )
    add("--jobs", nargs="+", choices=list(_JOBS), default=list(_JOBS), help="time the contenders on these")
    add("--device", choices=("cpu", "gpu"), default="gpu" if shutil.which("nvidia-smi") else "cpu")
    add("--quick", action="store_true", help="a tiny model, to try the command: its figures mean nothing")
    add("--steps", type=int, help="steps to time, both alone and from disk")
    add(
        "--torch-compile", action=argparse.BooleanOptionalAction, help="in the tuned form (default: on a GPU)"
    )
    add("--minutes", type=float, help=f"report what is done by then (default: {_GPU_MINUTES} on a GPU)")
    add("--json", type=Path, metavar="FILE", help="also save the raw figures")
    args = parser.parse_args(argv)
    if args.steps is not None and args.steps < 1:
        parser.error("--steps must be at least 1")
    return args


def _choose_workload(args: argparse.Namespace) -> Workload:
    workload = Workload.choose(args.device == "gpu", args.quick)
    changes: dict[str, Any] = {"jobs": tuple(job for name, job in _JOBS.items() if name in args.jobs)}
    if args.steps:
        changes |= {"steps_alone": args.steps, "steps_from_disk": args.steps}
    if args.torch_compile is not None:
        changes["torch_compile"] = args.torch_compile
    return dataclasses.replace(workload, **changes)


def main(argv: list[str] | None = None) -> None:
    args = _parse(argv)
    workload = _choose_workload(args)
    wanted = args.only or [part for part in parts.PARTS if workload.gpu or part != "convolution"]
    minutes = args.minutes or (_GPU_MINUTES if workload.gpu else None)
    start, results = time.monotonic(), {}
    with tempfile.TemporaryDirectory(prefix="egoaco-benchmark-") as folder:
        for part in (part for part in parts.PARTS if part == "set-up" or part in wanted):
            elapsed = time.monotonic() - start
            say(f"[{elapsed:3.0f} s] {part}")
            results[part] = parts.run(part, workload, Path(folder), minutes and 60 * minutes - elapsed)
            failure = results[part].get(parts.FAILURE)
            if failure and (part == "set-up" or (part == "check" and not failure.startswith("needs "))):
                sys.exit(f"error: {part}: {failure}. Nothing was timed.")
    say(f"[{time.monotonic() - start:3.0f} s] done")
    print(Report(workload, results).markdown())
    if args.json:
        args.json.write_text(json.dumps({"workload": dataclasses.asdict(workload), **results}))


if __name__ == "__main__":
    main()
