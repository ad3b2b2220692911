# SPDX-License-Identifier: GPL-2.0
"""Which kernels the build accepts, and how it refuses the others."""

import re
import shutil
import subprocess

import pytest

import trees
from manalab import debian, graft, host, kernel
from manalab.errors import Unavailable
from trees import DRIVER

PROBE = host.CHECKOUT / "scripts/probe-kernel"


def make(*arguments):
    return subprocess.run(["make", "--no-print-directory", *arguments], env=host.environment(),
                          text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def fetched(get, *arguments):
    try:
        return get(*arguments)
    except Unavailable as error:
        pytest.skip(error.cause)


@pytest.fixture
def headers(tmp_path):
    """Those of Linux 6.12, in a form that a test can change."""
    original = kernel.get("lts").headers
    tree, source = tmp_path / "build", tmp_path / "source"
    graft.link_tree(original.with_name("source").resolve(), source)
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


@pytest.mark.parametrize("release", ["5.14.0-570.el9", "6.8.0-1044-azure", "6.13.1", "8.0.0"])
def test_the_release_decides_nothing(headers, release):
    flags = host.run(PROBE, headers)
    edit(headers / "include/generated/utsrelease.h", kernel.get("lts").release, release)
    assert host.run(PROBE, headers) == flags


@pytest.mark.parametrize("file, name", [
    ("build/include/generated/autoconf.h", "CONFIG_MICROSOFT_MANA"),
    ("source/include/net/mana/gdma.h", "GDMA_DEVICE_MANA_IB"),
    ("source/include/net/mana/gdma.h", "eq_list"),
    ("build/Module.symvers", "mana_gd_create_mana_eq")])
def test_a_kernel_without_something_is_refused_in_one_line(headers, file, name):
    edit(headers.parent / file, name, "absent")
    assert_refused(headers, f": it lacks {name}")


def test_the_real_linux_6_1_is_refused():
    done = subprocess.run([PROBE, fetched(kernel.get, "6.1").headers], text=True,
                          capture_output=True)
    assert done.returncode and "it lacks GDMA_DEVICE_MANA_IB" in done.stdout


def test_missing_headers_are_named(tmp_path):
    done = make("-C", host.CHECKOUT, f"KDIR={tmp_path}")
    [line] = done.stdout.splitlines()
    assert done.returncode and f"{tmp_path} has none" in line


def test_the_newest_kernel_needs_no_flag():
    assert host.run(PROBE, kernel.get("stock").headers) == ""


def test_features_follow_the_headers(headers):
    flags = set(host.run(PROBE, headers).split())
    edit(headers.parent / "source/include/rdma/ib_verbs.h", "struct ib_port;", "struct ib_dmah;")
    assert flags - set(host.run(PROBE, headers).split()) == {"-DMANA_NO_DMAH"}


def test_only_the_compatibility_headers_know_the_flags():
    flags = set(re.findall(r"^MANA_NO_\w+", PROBE.read_text(), re.MULTILINE))
    used = {path.name: set(re.findall(r"\bMANA_NO_\w+", path.read_text())) & flags
            for path in trees.driver_files("*.[ch]")}
    assert used.pop("compat.h") | used.pop("compat_mana.h") == flags
    assert not any(used.values())


def test_no_source_file_has_a_conditional():
    assert not [path.name for path in trees.driver_files("*.c")
                if re.search(r"^#\s*if(?!ndef __CHECKER__)", path.read_text(), re.MULTILINE)]


def assert_builds_without_warnings(name, headers):
    output = host.BUILD / "cross" / name
    with host.locked(output):
        assert not trees.warnings_in(host.run(
            "sh", host.CHECKOUT / "scripts/build-module", headers, host.CHECKOUT, output, "-s",
            host.JOBS, "W=1", "KCFLAGS=-Werror -g0", "CONFIG_DEBUG_INFO_BTF_MODULES=",
            f"KBUILD_MODPOST_WARN={'' if (headers / 'Module.symvers').exists() else 1}"))
    assert (output / DRIVER / "mana_ib.ko").exists()
    assert not trees.driver_files("*.o")


@pytest.mark.parametrize("name", ["lts", "old-core"])
def test_an_old_kernel_builds_without_warnings(name):
    assert_builds_without_warnings(name, fetched(kernel.get, name).headers)


@pytest.mark.parametrize("version", ["6.19", "7.0", "7.1"])
def test_a_kernel_without_an_image_builds_without_warnings(version):
    config = kernel.get("stock").headers / ".config"
    assert_builds_without_warnings(version, fetched(debian.headers, version, config))
