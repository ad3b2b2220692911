# SPDX-License-Identifier: GPL-2.0
"""Installing from a clone and from the package, as Documentation/install.rst says."""

import random
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

import manual
from manalab import host, kernel
from manalab.consumers import MIB, Nfs, Nvme
from storage import connected, round_trip

COMMANDS = manual.commands("install")
VERSION = (host.CHECKOUT / "VERSION").read_text().strip()
WITH_STORAGE_UNITS = "2450fe2"
AUTHOR = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]

# Debugging information would double the time of every build here.
NO_DEBUG_INFO = "KCFLAGS=-g0"
NO_BTF = "CONFIG_DEBUG_INFO_BTF_MODULES="
# The object that the guests compile for themselves
LEFT_OUT = "wc_status.o"


@pytest.fixture(scope="module")
def work():
    """A directory outside the checkout, with a repository of the checkout as it stands."""
    with tempfile.TemporaryDirectory(prefix="mana-ib-", dir="/tmp") as name:
        host.run("git", "init", "--bare", f"{name}/origin")
        git = ["git", f"--git-dir={name}/origin", f"--work-tree={host.CHECKOUT}", *AUTHOR]
        host.run(*git, "add", "--all", cwd=host.CHECKOUT)
        host.run(*git, "commit", "--no-verify", "--message=test")
        host.run(*git, "bundle", "create", f"{name}/bundle", "HEAD")
        host.run("git", "clone", "bundle", "clone", cwd=name)
        yield Path(name)


@pytest.fixture(scope="module")
def built(work):
    output = make(work / "clone", host.JOBS, NO_DEBUG_INFO, NO_BTF)
    assert "warning" not in output.lower(), output
    return work / "clone"


@pytest.fixture(scope="module")
def package(work):
    make(work / "clone", "deb")
    return work / f"clone/build/deb/mana-ib-dkms_{VERSION}_all.deb"


def make(tree, *arguments, fails=False):
    done = subprocess.run(["make", f"KDIR={kernel.get('stock').headers}", *arguments], cwd=tree,
                          env=host.environment(), text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert bool(done.returncode) == fails, done.stdout
    return done.stdout


def files(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def test_install_before_make_says_so(tmp_path):
    output = make(host.CHECKOUT, "install", f"MO={tmp_path}", f"DESTDIR={tmp_path}", fails=True)
    assert 'run "make" first' in output
    assert not files(tmp_path)


@pytest.mark.parametrize("settings, complaint", [
    (["KEY=COPYING"], "give both"),
    (["KEY=$(shell false) 'a\"", "CERT=COPYING"], "cannot read the key $(shell false) 'a\""),
    (["KEY=COPYING", "CERT=`false` $(b)"], "`false` $(b) is not a certificate")])
def test_a_binary_package_is_not_built_with_half_a_key(tmp_path, settings, complaint):
    assert complaint in make(host.CHECKOUT, "binary-deb", f"MO={tmp_path}", *settings, fails=True)
    assert not files(tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("variable", ["DESTDIR", "INSTALL_MOD_PATH"])
def test_a_staged_install_stays_in_its_directory(built, tmp_path, variable):
    root = tmp_path / "a $(b) 'c\""
    settings = [f"{variable}={root}", "PREFIX=/opt/x"]
    modules = f"lib/modules/{kernel.get('stock').release}/updates/mana-ib"
    # What versions 1.0.0 and 1.1.0 left
    for old in (f"{modules}/rdma_consumer.ko", "opt/x/libexec/mana-ib/mana-ib-storage",
                "opt/x/lib/udev/rules.d/70-mana-ib-storage.rules",
                "opt/x/lib/systemd/system/mana-ib-storage.path",
                "opt/x/lib/systemd/system/mana-ib-storage.service"):
        (root / old).parent.mkdir(parents=True, exist_ok=True)
        (root / old).touch()
    make(built, "install", *settings)
    assert files(root) == {f"{modules}/mana_ib.ko", f"{modules}/mana_ib_loopback.ko",
                           "opt/x/bin/mana-ib-check", "opt/x/share/man/man8/mana-ib-check.8",
                           "opt/x/bin/mana-ib-reload", "opt/x/share/man/man8/mana-ib-reload.8",
                           "etc/modprobe.d/zz-mana-ib.conf",
                           "opt/x/lib/systemd/system/mana-ib-metrics.service",
                           "opt/x/lib/systemd/system/mana-ib-metrics.timer",
                           "opt/x/share/mana-ib/alerts.yml",
                           "opt/x/include/mana-ib/rdma/mana_thread_domain.h"}
    make(built, "install", *settings)
    make(built, "uninstall", "KDIR=/nonexistent", *settings)
    assert not files(root)


@pytest.mark.full
@pytest.mark.lab(azure=True, systemd=True)
def test_retiring_the_storage_units_stops_them_and_keeps_the_disk(pair):
    guest = pair.client
    old = subprocess.run(["git", "-C", host.CHECKOUT, "archive", WITH_STORAGE_UNITS, "scripts",
                          "tools/mana-ib-storage", f"--output={guest.share}/files/old.tar"])
    if old.returncode:
        pytest.skip(f"this checkout's history lacks {WITH_STORAGE_UNITS}")
    controller = "stat -c '%n %i' /sys/class/nvme/*; cat /sys/class/nvme/*/state"

    with connected(Nvme(guest, pair.server)) as disk:
        guest.run("""
            cd $(mktemp -d)
            tar -xf /lab/files/old.tar
            sh scripts/install-files storage-units
            systemctl enable --now mana-ib-storage.path
            until [[ -s /run/mana-ib-storage/known ]]; do sleep 0.2; done
        """)
        before = guest.output(controller)
        # An upgrade deletes the files first.
        guest.run("rm /usr/local/lib/systemd/system/mana-ib-*; $CHECKOUT/scripts/retire-units")
        assert guest.output("""
            systemctl list-units --all --no-legend 'mana-ib*'
            find /etc/systemd /run -xdev -name '*mana-ib-storage*'
        """) == ""
        assert guest.output(controller) == before
        round_trip(disk)
    pair.verify()
    pair.close()


@pytest.mark.full
def test_install_refuses_modules_of_another_kernel(built, tmp_path):
    other = kernel.get("lts").release
    output = make(built, "install", f"KDIR=/lib/modules/{other}/build", f"DESTDIR={tmp_path}",
                  fails=True)
    assert f"not for {other}" in output
    assert not files(tmp_path)


@pytest.mark.full
def test_the_module_of_the_package_is_left_alone(built, tmp_path):
    theirs = f"lib/modules/{kernel.get('stock').release}/updates/dkms/mana_ib.ko.xz"
    (tmp_path / theirs).parent.mkdir(parents=True)
    (tmp_path / theirs).touch()
    assert "is in the way" in make(built, "install", f"DESTDIR={tmp_path}", fails=True)
    make(built, "uninstall", f"DESTDIR={tmp_path}")
    assert files(tmp_path) == {theirs}


@pytest.mark.full
def test_install_refuses_a_kernel_with_ofed(built, tmp_path):
    theirs = f"lib/modules/{kernel.get('stock').release}/extra/mlnx-ofa_kernel/core/ib_core.ko"
    (tmp_path / theirs).parent.mkdir(parents=True)
    (tmp_path / theirs).touch()
    output = make(built, "install", f"DESTDIR={tmp_path}", fails=True)
    assert "OFED" in output and theirs in output
    assert files(tmp_path) == {theirs}


@pytest.mark.full
def test_install_strips_a_module_unless_it_is_signed(built, tmp_path):
    # These builds have no debugging information, so the modules are given some.
    shutil.copytree(built / "build/module", tmp_path / "mo", symlinks=True)
    [driver], [consumer] = (list(tmp_path.rglob(f"{name}.ko"))
                            for name in ("mana_ib", "mana_ib_loopback"))
    for module in driver, consumer:
        host.run("objcopy", f"--add-section=.debug_ranges={built}/COPYING", module)
    host.run("bash", "-ec", f"HOME={tmp_path}\n{COMMANDS['make-key']}")
    host.run(kernel.get("stock").headers / "scripts/sign-file", "sha256", "mok.key", "mok.der",
             consumer, cwd=tmp_path)

    make(built, "install", f"MO={tmp_path}/mo", f"DESTDIR={tmp_path}/root")
    [installed] = tmp_path.glob("root/lib/modules/*/updates/mana-ib")
    sections = host.run("readelf", "-SW", installed / driver.name)
    assert ".symtab" in sections and ".debug_" not in sections
    assert (installed / consumer.name).read_bytes() == consumer.read_bytes()


@pytest.mark.full
def test_a_new_commit_recompiles_one_source_file(built):
    git = ["git", "-C", built, *AUTHOR]
    host.run(*git, "commit", "--no-verify", "--allow-empty", "--message=next")
    commit = host.run(*git, "rev-parse", "HEAD")[:12]
    output = make(built, NO_DEBUG_INFO, NO_BTF)
    host.run(*git, "reset", "--soft", "HEAD^")
    assert set(re.findall(r"CC .*/(\w+)\.o$", output, re.MULTILINE)) == {"version"}
    assert host.run("modinfo", "-F", "commit", next(built.rglob("mana_ib.ko"))).strip() == commit


@pytest.mark.full
def test_lintian_finds_nothing(package):
    host.run("lintian", "--fail-on=error,warning", next(package.parent.glob("*.changes")))


def compile_as_dkms_does(package, directory, kernel_name):
    """Build the package's sources where a DKMS that works in `directory`/dkms would."""
    tree = directory / f"dkms/mana-ib/{VERSION}/build"
    tree.parent.mkdir(parents=True)
    host.run("dpkg-deb", "--extract", package, directory / "unpacked")
    (directory / f"unpacked/usr/src/mana-ib-{VERSION}").rename(tree)
    host.run("make", host.JOBS, "-C", kernel.get(kernel_name).headers, f"M={tree}",
             "MANA_IB_LOOPBACK=m", NO_DEBUG_INFO, NO_BTF)
    return tree


@pytest.mark.full
def test_the_package_builds_for_the_long_term_kernel(package, tmp_path):
    tree = compile_as_dkms_does(package, tmp_path, "lts")
    assert {path.name for path in tree.rglob("*.ko")} == {"mana_ib.ko", "mana_ib_loopback.ko"}


def prepare(guest, work, compiled):
    """Make a user, and a script WORK/seed that adds the host's objects to the tree `compiled`.

    An emulated compiler would take most of an hour. Kbuild accepts an object only if it would
    have made it with the same command.
    """
    with tarfile.open(guest.share / "files/objects.tar", "w") as archive:
        for path in compiled.rglob("*"):
            if path.name.endswith((".o", ".o.cmd")) and path.name != LEFT_OUT:
                archive.add(path, path.relative_to(compiled))
    (guest.share / "files/seed").write_text(f"""#!/bin/sh -e
        cd {compiled}
        tar -xvf /lab/files/objects.tar >/tmp/objects
        xargs touch -d "@$(date +%s.%N)" </tmp/objects
    """)
    guest.run(f"""
        umount $CHECKOUT
        useradd --create-home user
        chmod u+s /usr/bin/sudo
        echo 'user ALL=NOPASSWD: ALL' >/etc/sudoers.d/user
        echo 'Defaults env_keep += KCFLAGS' >>/etc/sudoers.d/user
        install -d -o user {work}
        install /lab/files/seed {work}
        rm -f /lib/modules/$(uname -r)/build/vmlinux  # without which Kbuild makes no BTF
    """)


def as_user(guest, directory, script):
    return guest.start(f"cd {directory}; runuser -u user -- env {NO_DEBUG_INFO} "
                       f"bash -ec {shlex.quote(script)}")


def loaded_version(guest):
    return guest.output("wait-rdma; cd /sys/module/mana_ib; [ ! -e version ] || cat version")


def installation(guest):
    return guest.output("""
        stat -c %i /sys/module/mana_ib
        sha256sum $(modinfo -n mana_ib mana_ib_loopback) $(find ~user /var/lib/dkms/ -name 'mok.*')
    """)


@pytest.mark.full
@pytest.mark.lab(driver="in-tree", slub_debug=False)
def test_a_clone_and_the_package_carry_nfs_and_leave_no_trace(pair, work, built, package):
    client, server = pair.client, pair.server

    def follow(on_client, on_server):
        jobs = [as_user(guest, built, "".join(COMMANDS[name] for name in names))
                for guest, names in ((client, on_client), (server, on_server))]
        return [job.wait(1800).output for job in jobs]

    prepare(client, work, built)
    shutil.copy(work / "bundle", client.share / "files")
    as_user(client, work, "git clone /lab/files/bundle clone; ./seed").wait(300)

    prepare(server, work, compile_as_dkms_does(package, work, "stock"))
    shutil.copy(package, server.share / "files")
    server.run(f"""
        install -D -t {package.parent} /lab/files/{package.name}
        mv /var/lib/dkms {work}/dkms
        ln -s {work}/dkms /var/lib/dkms
        echo dkms_tree={work}/dkms >/etc/dkms/framework.conf.d/test.conf
        echo PRE_BUILD=../../../../seed >/etc/dkms/mana-ib.conf
        echo 'APT::Get::Assume-Yes "true";' >/etc/apt/apt.conf.d/test
        rm -rf /var/lib/apt/lists/* /var/lib/man-db/auto-update /etc/dpkg/dpkg.cfg.d/*
    """)

    # The lab itself now insists on the in-tree module, so it is not asked until that is back.
    from_source = ["install-source", "make-key", "sign", "reload"]
    from_package = ["install-package", "reload"]
    output, _ = follow(from_source, from_package)
    assert re.search(rf"CC .*/{LEFT_OUT}", output), output
    assert client.output(f"find {built} ! -user user") == ""
    assert client.output("modinfo -F signer mana_ib mana_ib_loopback").split() == ["mana_ib"] * 2
    assert server.output("modinfo -F signer mana_ib mana_ib_loopback").count("DKMS") == 2
    for guest in pair.guests:
        assert loaded_version(guest) == VERSION
        guest.run("man --where mana-ib-check")
    follow(["check"], ["check"])

    nfs = Nfs(client, server)
    data = random.Random(0).randbytes(MIB)
    nfs.serve()
    nfs.connect()
    nfs.write(data)

    # A second run leaves the keys, the signatures and the running module as they are.
    before = [installation(guest) for guest in pair.guests]
    follow([*from_source, "sign"], from_package)
    assert [installation(guest) for guest in pair.guests] == before
    assert nfs.stored(MIB) == nfs.read(MIB) == data
    assert client.model.counters()["rx_write_requests"] > 0
    nfs.disconnect()
    nfs.stop()

    follow(["remove-source", "reload-by-hand"] * 2, ["remove-package", "reload-by-hand"] * 2)
    for guest in pair.guests:
        assert loaded_version(guest) == ""
        assert guest.output("""
            find /lib/modules/*/ -path '*/updates/*' -type f
            find /usr/src /usr{/bin,/include,/share/man,/local} /var/lib/dkms/ -name 'mana-ib*'
        """) == ""
    pair.verify()
    pair.close()
