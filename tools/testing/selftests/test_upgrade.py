# SPDX-License-Identifier: GPL-2.0
"""An upgrade of the DKMS package from 1.1.0, and the reload, under storage that is busy."""

import shutil
import subprocess

import pytest

import manual
from manalab import build, host, kernel
from servicing import Site, await_return

# The last commit whose driver goes with its connections open
OLD = "e826d5b"
DRIVER = "drivers/infiniband/hw/mana"
LOOPBACK = "tools/mana-ib-check/module"
COMMANDS = manual.commands("install")


def build_old(directory):
    """Lay out a package, and the modules that DKMS would build from it.

    An emulated compiler would take most of an hour.
    """
    tree = directory / "tree"
    tree.mkdir()
    host.run("git", "-C", host.CHECKOUT, "archive", f"--output={tree}/tar", OLD)
    host.run("tar", "-xf", "tar", cwd=tree)
    host.run("make", "-C", tree, "deb")
    shutil.copytree(tree / "build/deb", directory / "build/deb")
    host.run("make", host.JOBS, "-C", kernel.get("stock").headers, f"M={tree}",
             "MANA_IB_LOOPBACK=m", "KCFLAGS=-g0", "CONFIG_DEBUG_INFO_BTF_MODULES=")
    for place in DRIVER, LOOPBACK:
        (directory / "modules" / place).mkdir(parents=True)
        shutil.copy(next((tree / place).glob("*.ko")), directory / "modules" / place)
    shutil.rmtree(tree)


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    if subprocess.run(["git", "-C", host.CHECKOUT, "cat-file", "-e", OLD]).returncode:
        pytest.skip(f"this checkout's history lacks {OLD}")
    stock, new = kernel.get("stock"), tmp_path_factory.mktemp("new")
    host.run("make", "-C", host.CHECKOUT, "deb")
    shutil.copytree(host.CHECKOUT / "build/deb", new / "build/deb")
    build.driver(stock, new / "modules" / DRIVER)
    build.module(stock, host.CHECKOUT / LOOPBACK, "mana_ib_loopback", new / "modules" / LOOPBACK)
    return {"old": host.cached(f"package-{OLD}-{stock.release}", build_old), "new": new}


def on_both(pair, script):
    return [job.wait(900).output for job in [guest.start(script) for guest in pair.guests]]


def install(pair, name):
    on_both(pair, f"""
        echo "MAKE[0]='cp -r /lab/files/{name}/modules/. .' CLEAN=true" >/etc/dkms/mana-ib.conf
        cd /lab/files/{name}
        sudo() {{ "$@"; }}
        {COMMANDS["install-package"]}
    """)


@pytest.mark.full
@pytest.mark.lab(azure=True, systemd=True, driver="in-tree", slub_debug=False)
def test_an_upgrade_and_its_reload_are_a_pause(releases, pair):
    for guest in pair.guests:
        for name, directory in releases.items():
            shutil.copytree(directory, guest.share / "files" / name)
    on_both(pair, """
        echo 'APT::Get::Assume-Yes "true";' >/etc/apt/apt.conf.d/test
        rm -rf /var/lib/apt/lists/* /var/lib/man-db/auto-update
    """)
    install(pair, "old")
    on_both(pair, "rmmod mana_ib; modprobe mana_ib; wait-rdma")
    pair.client.run("systemctl enable --now mana-ib-storage.path")
    site = Site(pair, stock_timers=True)
    old = pair.client.output("cat /sys/module/mana_ib/srcversion")
    controller = pair.client.output("stat -c '%n %i' /sys/class/nvme/*")

    install(pair, "new")
    site.await_io()
    for guest in pair.client, pair.server:
        guest.run(f'sudo() {{ "$@"; }}\n{COMMANDS["reload"]}', timeout=300)
        await_return(guest)
        site.await_io()
        assert guest.output("cat /sys/module/mana_ib/srcversion") != old
        assert guest.output("ip route show type unreachable") == ""

    module = "stat -c %i /sys/module/mana_ib"
    assert pair.client.output(module) == pair.client.output(f"mana-ib-reload; {module}")
    assert pair.client.output("stat -c '%n %i' /sys/class/nvme/*") == controller
    site.finish()
    # The lab expects the module that it installed itself.
    pair.check()
    pair.close()
