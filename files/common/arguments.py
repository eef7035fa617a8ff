"""Command lines that refuse a mistake in one line."""

from __future__ import annotations

import argparse
from typing import Callable, NoReturn, TypeVar

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.text import printable

T = TypeVar("T")


class Parser(argparse.ArgumentParser):
    """Leaves out the usage that argparse prints before an error."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")


def checked(parse: Callable[[str], T]) -> Callable[[str], T]:
    """An argparse type that keeps the parser's own message."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except NodemendError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert
