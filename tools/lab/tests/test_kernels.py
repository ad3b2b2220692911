# SPDX-License-Identifier: GPL-2.0
"""Choosing among Debian's kernels, and doing without one that has left the archive."""

import os
import subprocess

import pytest

from manalab import archive, cli, debian, demo, host, kernel
from manalab.errors import Unavailable


@pytest.mark.parametrize("version, found", [
    ("6.17", "6.17.13+deb13"), ("6.17.8", "6.17.8+deb13"), ("6.1", "6.1.0-50"), ("6.12.4", None)])
def test_a_version_means_the_newest_that_starts_with_its_numbers(version, found):
    offered = ["6.17.8+deb13", "6.17.13+deb13", "6.1.0-50", "6.1.0-9", "6.12.43+deb12"]
    assert debian.newest(version, offered) == found


def test_an_image_whose_modules_are_gone_is_not_bootable():
    packages = {"linux-image-6.17.13+deb13-amd64", "linux-image-6.17.13+deb13-cloud-amd64",
                "linux-image-7.0.13+deb13-amd64", "linux-binary-7.0.13+deb13-amd64",
                *(f"linux-{part}-7.2.12+deb13-amd64" for part in ("image", "binary", "modules"))}
    assert sorted(debian.bootable(packages, "amd64")) == ["6.17.13+deb13", "7.2.12+deb13"]


@pytest.fixture
def empty_archive(monkeypatch, tmp_path):
    monkeypatch.setattr(archive, "suites", lambda *arguments: iter(()))
    monkeypatch.setattr(host, "cache", lambda: tmp_path)


def test_a_kernel_that_is_gone_is_named(empty_archive, capsys):
    assert cli.main(["setup", "--kernel", "6.16"]) == cli.LAB_FAILED
    assert "no kernel 6.16: Debian's archive has no amd64 image" in capsys.readouterr().err
    with pytest.raises(Unavailable):
        kernel.get("old-core")


def test_the_demo_goes_on_with_the_stock_kernel(empty_archive, capsys):
    assert demo._available("6.16") == "stock"
    assert "skipping it, and using the stock kernel" in capsys.readouterr().err


def test_a_test_of_a_kernel_that_is_gone_is_a_counted_skip(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "from manalab import archive\narchive.suites = lambda *arguments: iter(())\n")
    (tmp_path / "test_gone.py").write_text(
        "import pytest\n@pytest.mark.lab(kernel='6.16')\ndef test_it(pair): assert False\n")
    done = subprocess.run(["pytest", "-rs", "-p", "manalab.fixtures", "-p", "manalab.totals"],
                          cwd=tmp_path, env={**os.environ, "MANA_LAB_CACHE": str(tmp_path)},
                          capture_output=True, text=True)
    assert done.returncode == 0 and "has no amd64 image of Linux 6.16" in done.stdout
    assert done.stdout.endswith("0 passed, 0 failed, 1 skipped\n")
