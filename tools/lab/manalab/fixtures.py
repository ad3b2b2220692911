# SPDX-License-Identifier: GPL-2.0
"""A pytest plugin that lends tests a running pair of guests.

A test asks for `pair`, and says what it needs with @pytest.mark.lab(...), whose
arguments are those of Config.of(). Boots are the cost, so tests that need the
same machines run one after another in one pair, which is replaced after a failure.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import pytest

from . import kernel
from .config import Config
from .errors import LabError, Unavailable
from .pair import Pair


def machines(config: Config) -> Config:
    """The part of a configuration that only a boot can change."""
    return replace(config, client=replace(config.client, driver="ours"),
                   server=replace(config.server, driver="ours"))


class Lender:
    def __init__(self) -> None:
        self.pair: Pair | None = None
        self._unbootable: dict[Config, LabError] = {}

    def lend(self, config: Config) -> Pair:
        if earlier := self._unbootable.get(config):
            raise (earlier if isinstance(earlier, Unavailable) else
                   LabError(f"these guests failed to start before: {earlier.cause}"))
        if self.pair and machines(self.pair.config) != machines(config):
            self.discard()
        try:
            if not self.pair:
                self.pair = Pair(config, "test").__enter__()
            for guest, wanted in ((self.pair.client, config.client),
                                  (self.pair.server, config.server)):
                if guest.config.device == "mana" and guest.driver != wanted.driver:
                    guest.load_driver(wanted.driver)
        except LabError as error:
            if not self.pair:
                self._unbootable[config] = error
            raise
        return self.pair

    def discard(self) -> None:
        if self.pair:
            self.pair.close()
        self.pair = None


_LENDER = pytest.StashKey[Lender]()


def _config(item: pytest.Item) -> Config:
    settings: dict[str, Any] = {"kernel": item.config.getoption("kernel"),
                                "model": tuple(item.config.getoption("model"))}
    for marker in reversed(list(item.iter_markers("lab"))):
        settings.update(marker.kwargs)
    return Config.of(**settings)


def _needs_pair(item: pytest.Item) -> bool:
    return "pair" in getattr(item, "fixturenames", ())


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kernel", type=kernel.checked_name, default="stock",
                     help="the guests' kernel, unless a test names its own")
    parser.addoption("--model", action="append", default=[], metavar="NAME=VALUE,...",
                     help="model options, unless a test names its own")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "lab(**settings): what the test needs of its pair")
    config.stash[_LENDER] = Lender()
    config.add_cleanup(config.stash[_LENDER].discard)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    boots: dict[Config, int] = {}

    def place(item: pytest.Item) -> tuple[int, str]:
        if not _needs_pair(item):
            return -1, ""
        config = _config(item)
        return boots.setdefault(machines(config), len(boots)), config.client.driver

    items.sort(key=place)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """A test that leaves a kernel warning or a violation behind has failed."""
    yield
    if _needs_pair(item) and (pair := item.config.stash[_LENDER].pair):
        pair.verify()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
        item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    lender = item.config.stash[_LENDER]
    if report.failed and _needs_pair(item) and lender.pair:
        report.sections.append(("logs", str(lender.pair.directory)))
        lender.discard()
    return report


@pytest.fixture
def pair(request: pytest.FixtureRequest) -> Iterator[Pair]:
    """Running guests. A test leaves them as it found them, or closes the pair."""
    lender = request.config.stash[_LENDER]
    try:
        lent = lender.lend(_config(request.node))
    except Unavailable as error:
        pytest.skip(error.cause)
    yield lent
    if not lent.guests:
        lender.discard()
    lent.check()
