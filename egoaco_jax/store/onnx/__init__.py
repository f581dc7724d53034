"""Translates a JAX program to ONNX. `onnx` is slow to import, and `protos`, `programs` and `int8` need it."""
