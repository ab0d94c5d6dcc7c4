"""Spells the options in messages as the command line takes them."""

from peakline.model.options import Spelling


class Flags(Spelling):
    def option(self, name: str, value: object) -> str:
        if name == "effort":  # each has a switch of its own
            return f"--{value}"
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {self.argument(value)}"

    def argument(self, value: object) -> str:
        return f'"{value}"' if " " in str(value) else str(value)

    def command(self, name: str, words: list[str]) -> str:
        return f"'peakline {' '.join([name, *words])}'"
