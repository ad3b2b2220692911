# SPDX-License-Identifier: GPL-2.0
"""make overlay."""

import subprocess

import pytest

import trees
from manalab import graft, host, kernel
from trees import ARM64_4K, DRIVER

ABI = "include/uapi/rdma/mana-abi.h"


def overlay(tree):
    return subprocess.run(["make", "-C", host.CHECKOUT, "overlay", f"KSRC={tree}"], text=True,
                          env=host.environment(), capture_output=True)


def contents(tree):
    """Each file, without following links to directories."""
    return {str(path.relative_to(tree)): (path.read_bytes(), path.lstat().st_mtime_ns)
            for path in tree.rglob("*") if path.is_file()}


@pytest.fixture
def tree(tmp_path):
    path = tmp_path / "a kernel's $(tree); *"
    graft.link_tree(graft.stock_source(), path)
    return path


def test_the_driver_builds_through_its_kconfig_entry():
    name = f"overlaid-{ARM64_4K.cache_name}"
    output = host.cache() / f"{name}-build"
    with host.locked(output):
        tree = graft.grafted(name)
        trees.prepare(ARM64_4K, tree, output)
        assert not trees.warnings_of("-C", output, *ARM64_4K.arguments, DRIVER / "mana_ib.ko")
        assert " T mana_ib_kqp_post_rc\n" in host.run("nm", output / DRIVER / "mana_ib.ko")


def test_whatever_it_replaces_is_kept(tree):
    before = contents(tree)
    done = overlay(tree)
    [backup] = tree.glob("mana_ib-replaced.*")
    assert done.returncode == 0 and str(backup) in done.stdout
    after, kept = contents(tree), contents(backup)
    assert {ABI, f"{DRIVER}/wr.c", f"{DRIVER}/main.c"} <= set(kept)
    assert all(kept.get(name, after.get(name)) == old for name, old in before.items())
    assert f"{DRIVER}/wr.c" not in after
    for name in (ABI, "include/net/mana/rnic_cmd.h", f"{DRIVER}/Makefile", f"{DRIVER}/main.c",
                 f"{DRIVER}/.kunitconfig", f"{DRIVER}/tests/rig.c"):
        assert after[name][0] == (host.CHECKOUT / name).read_bytes()


def test_a_second_time_it_touches_only_what_has_changed(tree):
    overlay(tree)
    before = contents(tree)
    assert overlay(tree).returncode == 0
    assert contents(tree) == before

    (tree / DRIVER / "datapath/poll.c").write_text("my work")
    assert overlay(tree).returncode == 0
    [kept] = tree.glob(f"mana_ib-replaced.*/{DRIVER}/datapath/poll.c")
    assert kept.read_text() == "my work"


def test_a_tree_of_linux_6_12_is_told_what_it_lacks(tmp_path):
    tree = tmp_path / "linux"
    graft.link_tree(kernel.get("lts").headers.with_name("source").resolve(), tree)
    for name in ("Kconfig", "drivers/infiniband/Kconfig", DRIVER / "Kconfig"):
        (tree / name).touch()
    assert overlay(tree).returncode == 0
    assert "\nccflags-y += -DMANA_NO_RDMA_ADEV " in (tree / DRIVER / "Makefile").read_text()


def test_an_unsupported_tree_is_left_alone(tree):
    (tree / "include/net/mana/gdma.h").unlink()
    before = contents(tree)
    done = overlay(tree)
    assert done.returncode and "it lacks GDMA_DEVICE_MANA_IB" in done.stderr
    assert contents(tree) == before


@pytest.mark.parametrize("path, reason", [
    ("", "KSRC=DIR"), ("{empty}/missing", "is not a directory"), ("{empty}", "is not the source"),
    (".", "is not the source"), ("{headers}", "is not the source")])
def test_what_is_no_kernel_source_is_refused(tmp_path, path, reason):
    done = overlay(path.format(empty=tmp_path, headers=kernel.get("stock").headers))
    assert done.returncode and reason in done.stderr.splitlines()[0]
    assert not list(tmp_path.iterdir())
