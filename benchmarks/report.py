"""Turns the parts' figures into Markdown tables. A figure is a number, or the reason why there is none."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.parts import BUSY_CORES, FAILURE
from benchmarks.workload import CORES, JOBS, RECIPE_EPOCHS, STAGES, Workload

Figure = float | str
CONTENDERS = {"ours": "egoaco-jax", "released": "As released", "tuned": "Tuned"}
_QUIET = 0.1  # the share of the cores that other processes may use
_RECIPE = "the recipe"
_NOT_MEASURED = "not measured"


def _combine(function: Callable[..., float], *figures: Figure) -> Figure:
    return next((figure for figure in figures if isinstance(figure, str)), None) or function(*figures)


def _show(figure: Figure, form: str) -> str:
    return figure if isinstance(figure, str) else form.format(figure)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


class Report:
    def __init__(self, workload: Workload, results: Mapping[str, Mapping[str, Any]]) -> None:
        self.workload, self.results = workload, results
        rates = [figures["matrix rate"] for figures in results.values() if "matrix rate" in figures]
        self.matrix_rate: Figure = max(rates, default=_NOT_MEASURED)

    def figure(self, part: str, name: str) -> Any:
        figures = self.results.get(part, {})
        return figures.get(name, figures.get(FAILURE, _NOT_MEASURED))

    def speed(self, contender: str, job: str, how: str) -> Figure:
        if job != _RECIPE:
            return self.figure(contender, f"{job}/{how}")
        epochs = list(RECIPE_EPOCHS.values())
        speeds = (self.speed(contender, stage, how) for stage in RECIPE_EPOCHS)
        return _combine(lambda *speeds: sum(epochs) / float(np.divide(epochs, speeds).sum()), *speeds)

    def lead(self, rival: str, job: str, how: str) -> Figure:
        return _combine(operator.truediv, self.speed("ours", job, how), self.speed(rival, job, how))

    def input_lead(self, rival: str) -> Figure:
        return _combine(operator.truediv, self.figure("input", "ours"), self.figure("input", rival))

    def share_of_matrix_rate(self, contender: str, job: str) -> Figure:
        flops = self.workload.flops(job)
        return _combine(
            lambda speed, rate: speed * flops / rate, self.speed(contender, job, "alone"), self.matrix_rate
        )

    def share_waiting(self, contender: str, job: str) -> Figure:
        speeds = (self.speed(contender, job, how) for how in ("from disk", "alone"))
        return _combine(lambda from_disk, alone: max(0.0, 1 - from_disk / alone), *speeds)

    def markdown(self) -> str:
        sections = [self._heading(), *self._warnings(), self._targets()]
        if self.results.keys() & CONTENDERS.keys():
            sections += [
                self._speeds("from disk", "End to end from disk"),
                self._speeds("alone", "The step alone"),
            ]
            sections.append(self._costs())
        sections += [self._input()] if "input" in self.results else []
        sections += [self._convolution()] if "convolution" in self.results else []
        return "\n\n".join([*sections, self._agreement()])

    def _heading(self) -> str:
        w, (height, width) = self.workload, self.workload.frame_size
        compiled = "with" if w.torch_compile else "without"
        return (
            f"EgoACO on {w.backbone}, T = {w.frames}, {w.size}², M = {w.memory}, batch {w.batch}, from "
            f"synthetic {width}×{height} JPEGs of {self.figure('set-up', 'JPEG bytes') / 1e3:.0f} kB. "
            f"{self.figure('set-up', 'device')}, {CORES} cores; {self.figure('set-up', 'versions')}. "
            f"Matrix rate: {_show(_combine(lambda rate: rate / 1e9, self.matrix_rate), '{:,.0f} GFLOP/s')}. "
            f"Tuned PyTorch, {compiled} torch.compile: {self.figure('tuned', 'dtype')}."
        )

    def _warnings(self) -> list[str]:
        busy = max((self.results[part][BUSY_CORES] for part in CONTENDERS if part in self.results), default=0)
        if busy <= _QUIET * CORES:
            return []
        return [
            f"**Other processes kept {busy:.1f} cores busy. That slows PyTorch far more than JAX, "
            "so do not quote these ratios: run again on a quiet machine.**"
        ]

    def _targets(self) -> str:
        rows = []

        def target(
            work: str, figure: Figure, goal: float, form: str = "{:.2f}×", at_most: bool = False
        ) -> None:
            met = ""
            if not isinstance(figure, str):
                met = "yes" if (figure <= goal if at_most else figure >= goal) else "no"
            bound = f"{'≤' if at_most else '≥'} {form.format(goal)}"
            rows.append([work, _show(figure, form), bound, met])

        gpu = self.workload.gpu
        target("The recipe against as released", self.lead("released", _RECIPE, "from disk"), 3 if gpu else 2)
        target("The recipe against tuned", self.lead("tuned", _RECIPE, "from disk"), 2 if gpu else 1)
        if gpu:
            for stage in STAGES:
                name = stage.capitalize()
                target(
                    f"{name}, share of the matrix rate",
                    self.share_of_matrix_rate("ours", stage),
                    0.4,
                    "{:.0%}",
                )
                target(
                    f"{name}, waiting for input",
                    self.share_waiting("ours", stage),
                    0.05,
                    "{:.0%}",
                    at_most=True,
                )
        else:
            target("Evaluation against as released", self.lead("released", "inference", "from disk"), 2)
        target("Evaluation against tuned", self.lead("tuned", "inference", "from disk"), 2 if gpu else 1)
        target("Input per core against PIL", self.input_lead("released"), 3.5)
        target("Input per core against torchvision", self.input_lead("tuned"), 1.5)
        target("`prepare` against ffmpeg", self.figure("prepare", "speedup"), 1.5)
        return table("Targets, end to end", ["Work", "egoaco-jax", "Target", "Met"], rows)

    def _speeds(self, how: str, title: str) -> str:
        rows = (
            [
                job.capitalize(),
                *(_show(self.speed(contender, job, how), "{:,.2f}") for contender in CONTENDERS),
                *(_show(self.lead(rival, job, how), "{:.2f}×") for rival in ("released", "tuned")),
            ]
            for job in (*JOBS, _RECIPE)
        )
        header = ["Work", *CONTENDERS.values(), "Against as released", "Against tuned"]
        return table(f"{title}, in views a second", header, rows)

    def _costs(self) -> str:
        rows = (
            [
                job.capitalize(),
                name,
                f"{self.workload.flops(job) / 1e9:,.0f}",
                _show(self.share_of_matrix_rate(contender, job), "{:.0%}"),
                _show(self.share_waiting(contender, job), "{:.0%}"),
                _show(self.figure(contender, f"{job}/compile"), "{:.1f} s"),
                _show(
                    _combine(lambda size: size / 2**30, self.figure(contender, f"{job}/memory")), "{:.1f} GiB"
                ),
            ]
            for job in self.workload.jobs
            for contender, name in CONTENDERS.items()
            if contender in self.results
        )
        header = [
            "Work",
            "Contender",
            "GFLOP a view",
            "Of the matrix rate",
            "Waiting for input",
            "Compile",
            "Peak memory",
        ]
        return table("Costs", header, rows)

    def _input(self) -> str:
        names = {"ours": "egoaco-jax", "released": "PIL", "tuned": "torchvision"}
        row = [_show(self.figure("input", contender), "{:,.0f}") for contender in names]
        return table("Training input, in frames a second a core", list(names.values()), [row])

    def _convolution(self) -> str:
        forms = ("conv", "conv_by_patches")
        row = [
            _show(_combine(lambda s: 1e3 * s, self.figure("convolution", form)), "{:,.1f} ms")
            for form in forms
        ]
        return table("LSTA's recurrent convolution, forward and backward", [f"`{f}`" for f in forms], [row])

    def _agreement(self) -> str:
        def error(logits: Any, expected: Any) -> float:
            return float(np.abs(np.subtract(logits, expected)).max() / np.abs(expected).max())

        checks = self.results.get("check", {"The check": _NOT_MEASURED})
        errors = {name.replace(FAILURE, "The check"): checks[name] for name in checks if name != BUSY_CORES}
        for contender in ("ours", "tuned"):
            logits = (self.figure(part, "inference/logits") for part in (contender, "released"))
            errors[f"{CONTENDERS[contender]} as timed, in its own precision, against as released"] = _combine(
                error, *logits
            )
        rows = ([name, _show(value, "{:.1e}")] for name, value in errors.items())
        return table("Agreement", ["Logits", "Relative error"], rows)
