"""What the specimens should give: their plain forms, in float64 on the CPU.

It runs as a process of its own. That one has a CPU back end whatever JAX_PLATFORMS says here, and none of
the settings that may be at fault.
"""

import io
import os
import subprocess
import sys

import jax
import numpy as np

from egoaco_jax.checkup.specimens import Specimen, specimens
from egoaco_jax.weights import Weights, flatten


def compute() -> dict[str, Weights]:
    """By specimen."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_"))}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    environment["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # Compiling is all of its cost.
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__], env=environment, stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(f"the reference's process ended with status {done.returncode}. {last_words}")
    results: dict[str, Weights] = {}
    for key, value in np.load(io.BytesIO(done.stdout)).items():
        specimen, _, name = key.partition("/")
        results.setdefault(specimen, {})[name] = value
    return results


def _exact(specimen: Specimen) -> Weights:
    model = specimen.description.with_precision("float32").build_model()
    assert model.rgb
    program = jax.jit(specimen.program(model.clone(rgb=model.rgb.clone(dtype=np.float64))))
    arguments = jax.tree.map(np.float64, specimen.weights), specimen.inputs
    # Lowered for a TPU, it holds XLA's own operations and none of the CPU's special forms.
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    plain = jax.export.export(program, platforms=("tpu",), disabled_checks=anywhere)(*arguments)
    return jax.device_get(plain.call(*arguments))


if __name__ == "__main__":
    arrays = io.BytesIO()
    np.savez(arrays, **flatten({name: _exact(specimen) for name, specimen in specimens().items()}))
    sys.stdout.buffer.write(arrays.getbuffer())
