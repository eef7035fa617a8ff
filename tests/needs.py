"""Skips a test, by the name of what is missing, on a machine that lacks a program."""

import shutil

import pytest


def need(program):
    """The program's path. The package that has it belongs in .ci/packages.txt."""
    return shutil.which(program) or pytest.skip(f"needs {program}, which `make test` installs when it runs as root")
