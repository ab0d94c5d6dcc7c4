"""How a message names an option or a command.

Messages name them through `option` and `command`, and the edge chooses the spelling: Python's,
unless the command line has put its own in place. So call these when the message is made, never
when a module is imported.
"""

from collections.abc import Iterator
from contextlib import contextmanager


class Spelling:
    """Python's: keywords and functions."""

    def option(self, name: str, value: object) -> str:
        return f"{name}={'' if value is None else self.argument(value)}"

    def argument(self, value: object) -> str:
        is_placeholder = isinstance(value, str) and value.isalpha() and value.isupper()
        return str(value) if is_placeholder else repr(value)

    def command(self, name: str, words: list[str]) -> str:
        return f"peakline.{name}({', '.join(words)})"


_spellings = [Spelling()]  # not a context variable, which other threads would not see


@contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    _spellings.append(spelling)
    try:
        yield
    finally:
        _spellings.pop()


def option(name: str, value: object = None) -> str:
    """`name` is the Python keyword. `value` is an example, True for a switch, or like "FILE"."""
    return _spellings[-1].option(name, value)


def command(name: str, *arguments: str, **options: object) -> str:
    """A whole call, as in `command("roofline", "MACHINE", kernels="FILE")`."""
    spelling, named = _spellings[-1], (option(key, value) for key, value in options.items())
    return spelling.command(name, [*map(spelling.argument, arguments), *named])
