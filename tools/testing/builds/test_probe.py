# SPDX-License-Identifier: GPL-2.0
"""Which kernels the build accepts, and how it refuses the others."""

import shutil
import subprocess

import pytest

import trees
from manalab import host, kernel
from trees import DRIVER

PROBE = host.CHECKOUT / "scripts/probe-kernel"


def make(*arguments):
    return subprocess.run(["make", "--no-print-directory", *arguments], env=host.environment(),
                          text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


@pytest.fixture
def headers(tmp_path):
    """Those of Linux 6.12, in a form that a test can change."""
    original = kernel.get("lts").headers
    tree, source = tmp_path / "build", tmp_path / "source"
    trees.link_tree(original.with_name("source").resolve(), source)
    shutil.copytree(original, tree, ignore=shutil.ignore_patterns("scripts", "tools", "config"))
    for name in ("scripts", "tools", "include/config"):
        (tree / name).symlink_to((original / name).resolve())
    # Kbuild finds the source by the real path of its Makefile.
    text = (source / "Makefile").read_text()
    (source / "Makefile").unlink()
    (source / "Makefile").write_text(text)
    (tree / "Makefile").write_text(f"include {source}/Makefile\n")
    return tree


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.unlink()
    path.write_text(text.replace(old, new))


def assert_refused(headers, reason):
    output = headers.with_name("output")
    plain = make("-C", host.CHECKOUT, f"KDIR={headers}", f"MO={output}")
    [line] = plain.stdout.splitlines()
    assert plain.returncode and reason in line and not output.exists()

    # As DKMS does it, in a copy of the sources
    output.mkdir()
    shutil.copy(host.CHECKOUT / "Kbuild", output)
    (output / "scripts").symlink_to(host.CHECKOUT / "scripts")
    kbuild = make("-s", "-C", headers, f"M={output}", "modules")
    [line] = [line for line in kbuild.stdout.splitlines() if not line.startswith("make")]
    assert kbuild.returncode and reason in line


@pytest.mark.parametrize("release", ["5.15.0-1", "6.1.120", "6.8.0", "6.13.1", "6.120.0", "7.2.9"])
def test_another_series_is_refused_in_one_line(headers, release):
    edit(headers / "include/generated/utsrelease.h", kernel.get("lts").release, release)
    assert_refused(headers, f"mana_ib does not support Linux {release}: it needs 6.12.y")


@pytest.mark.parametrize("file, name", [
    ("build/include/generated/autoconf.h", "CONFIG_MICROSOFT_MANA"),
    ("source/include/net/mana/mana.h", "mana_disable_vport_rx")])
def test_a_kernel_without_something_is_refused_in_one_line(headers, file, name):
    edit(headers.parent / file, name, "absent")
    assert_refused(headers, f": it lacks {name}")


def test_missing_headers_are_named(tmp_path):
    done = make("-C", host.CHECKOUT, f"KDIR={tmp_path}")
    [line] = done.stdout.splitlines()
    assert done.returncode and f"{tmp_path} has none" in line


def test_the_newest_kernel_needs_no_flag():
    assert host.run(PROBE, kernel.get("stock").headers) == ""


def test_features_follow_the_headers_and_not_the_version(headers):
    flags = set(host.run(PROBE, headers).split())
    edit(headers / "include/generated/utsrelease.h", kernel.get("lts").release, "7.10.0")
    edit(headers.parent / "source/include/rdma/ib_verbs.h", "struct ib_port;", "struct ib_dmah;")
    assert flags - set(host.run(PROBE, headers).split()) == {"-DMANA_NO_DMAH"}


def test_only_the_compatibility_header_knows_the_flags():
    flags = host.run(PROBE, kernel.get("lts").headers).replace("-D", "").split()
    assert flags
    for flag in flags:
        assert [path.name for path in (host.CHECKOUT / DRIVER).glob("*.[ch]")
                if flag in path.read_text()] == ["compat.h"]


def test_linux_6_12_builds_without_warnings():
    output = host.BUILD / "cross/lts"
    with host.locked(output):
        assert not host.run("sh", host.CHECKOUT / "scripts/build-module", kernel.get("lts").headers,
                            host.CHECKOUT, output, "-s", host.JOBS, "W=1", "KCFLAGS=-Werror -g0",
                            "CONFIG_DEBUG_INFO_BTF_MODULES=")
    assert (output / DRIVER / "mana_ib.ko").exists()
    assert not list((host.CHECKOUT / DRIVER).glob("*.o"))
