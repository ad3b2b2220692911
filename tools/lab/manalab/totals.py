# SPDX-License-Identifier: GPL-2.0
"""A pytest plugin that ends with "N passed, N failed, N skipped", as all our suites do."""

import pytest

from .tally import Total


def pytest_unconfigure(config: pytest.Config) -> None:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or config.option.collectonly or config.option.help:
        return

    def tests(*outcomes: str) -> set[str]:
        return {report.nodeid for name in outcomes for report in reporter.stats.get(name, [])}

    failed = tests("failed", "error")
    reporter.write_line(str(Total(len(tests("passed") - failed), len(failed),
                                  len(tests("skipped")))))
