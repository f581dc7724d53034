"""Contenders that report made-up times, for the tests of `benchmarks.rounds`."""

import importlib
import os

import psutil


def steady(turns, name, answer=1.0, rounds=100):
    """In each turn, notes whether the others are stopped."""
    (turns.folder / f"{os.getpid()}.pid").touch()
    turns.ready({"answer": [answer, -1.0]})
    for number in range(rounds):
        pids = {int(file.stem) for file in turns.folder.glob("*.pid")} - {os.getpid()}
        states = {psutil.Process(pid).status() for pid in pids if psutil.pid_exists(pid)}
        with (turns.folder / "turns").open("a") as file:
            print(name, *states, file=file)
        turns.done({"": number + 1.0})
    raise RuntimeError("worn out")


def lacking(turns):
    importlib.import_module("no_such_library")
