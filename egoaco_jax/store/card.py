"""An export's model card."""

import html
import re
import textwrap

from egoaco_jax.description import Description
from egoaco_jax.store.exports import (
    CLASSES_FILE,
    CONFIG_FILE,
    ONNX_FILE,
    ONNX_STEPS_FILE,
    ONNX_TIMELINE_FILE,
    PROGRAM_FILE,
    WEIGHTS_FILE,
)
from egoaco_jax.weights import Weights

_CLASSES_ON_CARD = 20


def _plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


def _classes(description: Description, task: str) -> str:
    names = description.vocabulary.names(task)
    shown = ", ".join(map(_plain, names[:_CLASSES_ON_CARD]))
    return f"{len(names):,}: {shown}{', …' if len(names) > _CLASSES_ON_CARD else ''}"


def _origin(description: Description) -> str:
    if not description.dataset_fingerprint:
        return "converted from a PyTorch state dict"
    data = description.config.data
    return _plain(
        f"trained on split {data.train_split} of {data.name or 'dataset'} {description.dataset_fingerprint}"
    )


def _probabilities(description: Description) -> str:
    if not description.temperatures:
        return "softmax(logits), not calibrated"
    each = ", ".join(f"{value:g} for {_plain(task)}s" for task, value in description.temperatures.items())
    return f"softmax(logits / T), calibrated on held-out clips: T is {each}"


def _onnx(description: Description, arguments: str, int8_cost: str) -> str:
    cost = f"\nThat file's backbone is in int8, at this cost:\n\n{textwrap.indent(int8_cost, '    ')}\n"
    timelines = (
        f"\nFor a timeline, run `{ONNX_STEPS_FILE}` on frames and `{ONNX_TIMELINE_FILE}` on its results.\n"
    )
    return f"""
With ONNX Runtime alone. The file's metadata has the class names, and says how to sample and crop:

```python
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

session = onnxruntime.InferenceSession("{ONNX_FILE}")
logits = session.run(None, {{{arguments}}})  # in order: {", ".join(description.vocabulary.tasks)}
```
{cost if int8_cost else ""}{timelines if description.temporal else ""}"""


def model_card(
    description: Description, weights: Weights, has_program: bool, has_onnx: bool = False, int8_cost: str = ""
) -> str:
    model, views = description.config.model, description.views
    tasks = description.vocabulary.tasks
    parameters = sum(value.size for name, value in weights.items() if name.startswith("params/"))
    inputs = " and ".join(f"`{name}` {list(shape)}" for name, shape in views.shapes().items())
    facts = {
        "Model": f"`{model.family}` on `{model.backbone}`, formulation `{model.formulation}`",
        "Origin": _origin(description),
        "Weights": _plain(description.weights_in_words),
        "Probabilities": _probabilities(description),
        "Parameters": f"{parameters:,}",
        "Input for a clip": f"uint8 {inputs}; the model normalises it",
        "Sampling": f"the middle of each of {views.frames} equal parts of the clip",
        "Crop": f"{views.test_crop_in_words}, resized to {views.size}×{views.size}",
        **{f"{task.capitalize()}s": _classes(description, task) for task in tasks},
    }
    table = "\n".join(f"| {name} | {value} |" for name, value in facts.items())
    arguments = ", ".join(f'"{stream}": {stream}' for stream in views.streams)
    program = f"""
With JAX, flatbuffers and safetensors alone, on a batch of clips that you have sampled and cropped:

```python
from pathlib import Path
import jax, safetensors.numpy

program = jax.export.deserialize(bytearray(Path("{PROGRAM_FILE}").read_bytes()))
weights = safetensors.numpy.load_file("{WEIGHTS_FILE}")
logits = program.call(weights, {{{arguments}}})  # by task: {", ".join(tasks)}
```
"""
    return f"""---
library_name: egoaco-jax
pipeline_tag: video-classification
tags: [egocentric, action-recognition, jax]
---

# Actions in first-person video

| | |
| --- | --- |
{table}

`{CLASSES_FILE}` lists every class in logit order, and `{CONFIG_FILE}` has the training recipe.

## Use

```python
import egoaco_jax

model = egoaco_jax.load("PATH_OR_OWNER/NAME")
print(model.predict("clip.mp4", start=2.0, stop=4.5))
```
{_onnx(description, arguments, int8_cost) if has_onnx else ""}{program if has_program else ""}
## Limits

For a clip, the model has no background class: it always names one of its actions. Measure it on your own
footage with `egoaco evaluate`. The terms of its training data and pretrained weights may apply to it.
"""
