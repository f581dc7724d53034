"""Writes a model as a folder to share, with programs that run without this package."""

import dataclasses

from etils import epath

from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.quantisation import Int8Cost, Trial
from egoaco_jax.files import absolute
from egoaco_jax.store.card import model_card
from egoaco_jax.store.exporting import Export, stablehlo_program
from egoaco_jax.store.exports import ONNX_FILE, PROGRAM_FILE, check_destination, write_export
from egoaco_jax.store.models import read_model


@dataclasses.dataclass(frozen=True)
class MeasuredExport(Export):
    int8: Int8Cost | None = None


def export(
    model: epath.PathLike,
    out: epath.PathLike,
    stablehlo: bool = False,
    overwrite: bool = False,
    onnx: bool = False,
    int8: bool = False,
    data: epath.PathLike | None = None,
    split: str | None = None,
) -> MeasuredExport:
    """Writes `model` to the folder `out`, which has to be new or empty unless `overwrite` is set.

    `int8` implies `onnx`, and measures what it costs on `split` of `data`, chosen as `evaluate` does.
    """
    if (data or split) and not int8:
        raise UserError("--data and --split choose the clips for --int8: add it, or leave them out")
    folder, onnx = absolute(out), onnx or int8
    check_destination(folder, overwrite)
    description, weights = read_model(model)
    trial, cost = Trial(description, data, split) if int8 else None, None
    programs = {PROGRAM_FILE: stablehlo_program(description, weights)} if stablehlo else {}
    if onnx:
        from egoaco_jax.store.onnx.int8 import quantised
        from egoaco_jax.store.onnx.programs import clip_program
        from egoaco_jax.timelines.programs import timeline_programs

        program = clip_program(description, weights)
        programs[ONNX_FILE] = exact = program.SerializeToString()
        for name, each in timeline_programs(description, weights).items():
            programs[name] = each.SerializeToString()
        if trial:
            programs[ONNX_FILE] = quantised(program, trial.samples()).SerializeToString()
            cost = trial.cost(exact, programs[ONNX_FILE])
    card = model_card(description, weights, stablehlo, onnx, str(cost or ""))
    write_export(folder, description, weights, card, programs)
    return MeasuredExport(folder, description, cost)
