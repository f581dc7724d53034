from tests.inference.conftest import dataset, model, run, video  # noqa: F401
