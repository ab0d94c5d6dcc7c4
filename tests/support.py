"""Optional tools: a test skips without them, except under .ci/run, which installs them all."""

import os
import shutil
from importlib import import_module

import pytest

import peakline


def missing(reason):
    if os.environ.get("PEAKLINE_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def need_module(name):
    try:
        return import_module(name)
    except ImportError:
        return missing(f"needs the Python package {name}")


def need_program(name):
    return shutil.which(name) or missing(f"needs {name} on PATH")


def as_this_host(saved, path):
    """A copy of a saved machine under this CPU's name, so that `run` takes it."""
    roofs, here = peakline.load(saved), peakline.load("cpu")
    roofs.name, roofs.architecture = here.name, here.architecture
    roofs.save(path)
    return str(path)


def words(text):
    """Without the line breaks and padding of the terminal."""
    return " ".join(str(text).split())
