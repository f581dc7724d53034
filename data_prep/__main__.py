"""`python -m data_prep …` is `egoaco prepare …`."""

import sys

from egoaco_jax.main import main

main(["prepare", *sys.argv[1:]])
