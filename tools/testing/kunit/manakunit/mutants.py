# SPDX-License-Identifier: GPL-2.0
"""Small deliberate faults in a copy of the driver, each of which a test must catch."""
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from manalab import graft, host

LIST = Path(__file__).parents[1] / "mutants.toml"


class Stale(Exception):
    """The driver no longer has exactly one place that a mutant describes."""


@dataclass(frozen=True)
class Mutant:
    name: str
    file: str
    old: str
    new: str

    def text(self) -> str:
        """Return the file with old replaced. Indentation and line breaks need not match."""
        original = (host.CHECKOUT / graft.DRIVER / self.file).read_text()
        pattern = r"\s+".join(re.escape(word) for word in self.old.split())
        text, count = re.subn(pattern, lambda _: self.new, original)
        if count != 1:
            raise Stale(f"its text occurs {count} times in {self.file}, not once")
        return text


def load() -> list[Mutant]:
    return [Mutant(name, **entry) for name, entry in tomllib.loads(LIST.read_text()).items()]
