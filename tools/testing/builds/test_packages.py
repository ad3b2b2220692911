# SPDX-License-Identifier: GPL-2.0
"""The deb, the rpm and dkms.conf, under the real dpkg, rpm and DKMS. No module is loaded."""

import os
import re
import runpy
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import trees
from manalab import archive, graft, host, kernel
from manalab.errors import Unavailable
from trees import ARM64_4K, DRIVER

MANUAL = runpy.run_path(str(host.CHECKOUT / "tools/testing/selftests/manual.py"))
COMMANDS = MANUAL["commands"]("install")
VERSION = (host.CHECKOUT / "VERSION").read_text().strip()
FIRST_RELEASE = "e86b88f"
LAST_OF_1_1_0 = "e826d5b"
KEEPS = "keeps the mana_ib that it had before this upgrade"
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org",
       "-c", "commit.gpgsign=false"]

# How to spoil the kernel $K, and what the user must then be told.
FAULTS = {
    "refused": ("sed -i /MICROSOFT_MANA/d /lib/modules/$K/build/include/generated/autoconf.h",
                "CONFIG_MICROSOFT_MANA"),
    "compile-error": ("echo '#error a new API' >>/lib/modules/$K/source/include/rdma/ib_verbs.h",
                      "#error a new API"),
    "modpost-error": ("sed -i /mana_gd_send_request/d /lib/modules/$K/build/Module.symvers",
                      "mana_gd_send_request.*undefined"),
    "no-compiler": ("rm /usr/bin/*gcc-[0-9]*", "gcc.*(not found|No such file)"),
    "ofed": ("install -D -t /lib/modules/$K/updates/dkms "
             "/lib/modules/$K/kernel/drivers/infiniband/core/ib_core.ko*", "OFED"),
}

# A writable copy of the lab root, with no network and no /sys, that lasts until its input ends.
HOLD = """
    mount -t tmpfs machine top
    mkdir top/upper top/work top/root
    mount -t overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work machine top/root
    mkdir top/root/stage
    for node in null zero urandom; do
        touch top/root/dev/$node
        mount --bind /dev/$node top/root/dev/$node
    done
    ln -s /proc/self/fd top/root/dev/fd
    mount --rbind /proc top/root/proc
    mount --bind . top/root/stage
    exec chroot top/root sh -c 'echo ready; read -r line'
"""

# DKMS starts each build afresh. Given the objects of an earlier one, Kbuild remakes those
# whose sources, headers or commands differ, which saves minutes in every test.
KEEP_OBJECTS = """#!/bin/sh -e
archive=/stage/objects-$(basename "$(dirname "$PWD")").tar
if [ "$1" = restore ]; then
    [ ! -e "$archive" ] || tar -xf "$archive"
elif [ ! -e "$archive" ]; then
    find . \\( -name '*.o' -o -name '*.o.cmd' \\) ! -name '*mod*' | tar -cf "$archive" -T -
fi
"""


class Machine:
    def __init__(self, holder):
        self.holder = holder
        self.release = kernel.get("stock").release

    def run(self, script, status=0):
        done = subprocess.run(
            ["nsenter", f"--target={self.holder.pid}", "--mount", "--net", "--root", "--wd",
             "setpriv", "--bounding-set=-sys_module", "bash", "-e", "-o", "pipefail", "-c",
             f"cd /stage/clone\n{script}"],
            env={"PATH": "/usr/sbin:/usr/bin", "INITRD": "No", "DEBIAN_FRONTEND": "noninteractive",
                 "K": self.release, "LTS": kernel.get("lts").release},
            text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        print(f"$ {script}\n{done.stdout}")
        assert done.returncode == status
        return done.stdout

    def follow(self, name):
        return self.run(f'sudo() {{ "$@"; }}\n{COMMANDS[name]}')

    def before_the_kernel(self, script):
        """Run `script` while DKMS cannot see the kernel."""
        self.run(f"mv /lib/modules/$K/build /tmp\n{script}\nmv /tmp/build /lib/modules/$K")

    def install_kernel(self):
        """Have dpkg run the scripts of Debian's own packages of the kernel and its headers."""
        output = self.run(r"""
            rm -f /tmp/last-hook
            /var/lib/dpkg/info/linux-image-$K.preinst upgrade 0
            sed -Ei "/^Package: linux-(image|headers)-${K/+/.}$/{n;s/installed/unpacked/}" \
                /var/lib/dpkg/status
            dpkg --configure --pending
            test -e /tmp/last-hook
        """)
        assert f"Setting up linux-headers-{self.release}" in output
        return output

    def module(self, field):
        return self.run(f"modinfo -k $K -F {field} mana_ib").strip()

    def assert_has(self, version):
        """`version` is that of the mana_ib that modprobe would load; the kernel's own has none."""
        assert self.run("dpkg --audit; apt-get -qq check") == ""
        assert self.module("version") == version
        assert ("/updates/" if version else "/kernel/") in self.module("filename")

    def assert_no_trace(self):
        self.assert_has("")
        assert self.run("""
            find /etc/{kernel,modprobe.d} /usr/{src,bin,include,lib/modprobe.d} \\
                /var/{lib/dkms,cache} -maxdepth 2 -name '*mana-ib*'
            find /lib/modules/ -path '*/updates/*' -type f -o -name mana_ib.in-tree
        """) == ""


@pytest.fixture(scope="module")
def work():
    """What machines see as /stage. Its `clone` is the checkout as it stands, with both packages."""
    with tempfile.TemporaryDirectory(prefix="mana-ib-", dir="/tmp") as name:
        host.run("git", "init", "--bare", f"{name}/origin")
        git = [*GIT, f"--git-dir={name}/origin", f"--work-tree={host.CHECKOUT}"]
        host.run(*git, "add", "--all", cwd=host.CHECKOUT)
        host.run(*git, "commit", "--no-verify", "--message=test")
        host.run("git", "clone", "origin", "clone", cwd=name)
        host.run("make", "-C", f"{name}/clone", "deb", "rpm")
        Path(name, "top").mkdir()
        Path(name, "lower").symlink_to(host.root())
        Path(name, "objects").write_text(KEEP_OBJECTS)
        Path(name, "objects").chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def commit(work):
    return host.run("git", "-C", work / "clone", "rev-parse", "HEAD")[:12]


@pytest.fixture
def machine(work):
    """It has the stock kernel with its headers, and the long-term one without."""
    if os.geteuid():
        pytest.skip("mounting a copy of the lab root needs root, or user namespaces")
    with subprocess.Popen(["unshare", "--mount", "--net", "sh", "-ec", HOLD], cwd=work, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == "ready\n"
        made = Machine(holder)
        made.run(r"""
            mv /lib/modules/$LTS/build /tmp/lts-build
            rm -rf /var/lib/apt/lists/* /var/lib/man-db/auto-update /etc/dpkg/dpkg.cfg.d/*
            echo 'APT::Get::Assume-Yes "true"; Dpkg::Use-Pty "0";' >/etc/apt/apt.conf.d/test
            printf '#!/bin/sh\ntouch /tmp/last-hook\n' >/etc/kernel/postinst.d/zz-last
            chmod +x /etc/kernel/postinst.d/zz-last
            objects=../../../../../../stage/objects
            echo "PRE_BUILD='$objects restore' POST_BUILD='$objects save' CLEAN=true" \
                >/etc/dkms/mana-ib.conf
        """)
        yield made


def download_old_dkms(directory):
    for suite in archive.suites(["bookworm"]):
        for package in suite.download(["dkms", "lsb-release"]):
            shutil.move(package, directory)
        return
    raise Unavailable("the mirror has no bookworm")


@pytest.fixture(params=["current-dkms", "dkms-3.0.10"])
def any_dkms(request, machine, work):
    """Debian 12's DKMS fails a kernel's installation even for a module that excludes itself."""
    if request.param == "dkms-3.0.10":
        try:
            old = host.cached("dkms-bookworm", download_old_dkms)
        except Unavailable as error:
            pytest.skip(f"Debian 12's DKMS cannot be downloaded: {error.cause}")
        shutil.copytree(old, work / "old", dirs_exist_ok=True)
        machine.run("""
            dpkg --purge dkms
            dpkg -i /stage/old/lsb-release*.deb
            dpkg -i /stage/old/dkms*.deb
            dkms --version | grep -F 3.0.10
        """)


def assert_declined(machine, output, reason):
    assert re.search(reason, output)
    assert f"Linux {machine.release} keeps its own mana_ib" in output
    machine.assert_has("")


def test_the_deb_serves_a_new_kernel_beside_a_refused_one(machine, any_dkms, commit):
    machine.run(f"mv /tmp/lts-build /lib/modules/$LTS/build; K=$LTS; {FAULTS['refused'][0]}")
    machine.before_the_kernel("apt-get install ./build/deb/*.deb")
    machine.assert_has("")
    machine.install_kernel()
    machine.assert_has(VERSION)
    assert machine.module("commit") == commit
    for name in "mana_ib", "mana_ib_loopback":
        sections = machine.run(f"xz -dcf $(modinfo -k $K -n {name}) >/tmp/ko; readelf -SW /tmp/ko")
        assert ".symtab" in sections and ".debug_" not in sections
    assert machine.run("mana-ib-check --version") == f"mana-ib-check {VERSION}\n"
    assert f"mana_ib {VERSION}" in machine.run("man mana-ib-check")

    # A kernel that is replaced under the same release must not inherit the old build.
    script, reason = FAULTS["refused"]
    machine.run(script)
    assert_declined(machine, machine.install_kernel(), reason)
    machine.follow("remove-package")
    machine.assert_no_trace()


@pytest.mark.parametrize("fault", FAULTS)
def test_no_kernel_breaks_apt(machine, any_dkms, fault):
    script, reason = FAULTS[fault]
    machine.run(f"{script}\ndepmod $K")
    assert_declined(machine, machine.follow("install-package"), reason)
    assert_declined(machine, machine.install_kernel(), reason)


def build_old(commit, directory, package):
    if subprocess.run(["git", "-C", host.CHECKOUT, "cat-file", "-e", commit]).returncode:
        pytest.skip(f"this checkout's history lacks {commit}")
    directory.mkdir()
    host.run("git", "-C", host.CHECKOUT, "archive", f"--output={directory}.tar", commit)
    host.run("tar", "-xf", f"{directory}.tar", cwd=directory)
    host.run("make", "-C", directory, package)


@pytest.mark.parametrize("package, install", [("deb", "dpkg -i"), ("rpm", "rpm --nodeps -U")])
def test_an_upgrade_disables_and_removes_the_storage_units(machine, work, package, install):
    build_old(LAST_OF_1_1_0, work / package, package)
    find = "find /etc/systemd /usr/lib/{systemd,udev} /usr/libexec -name '*mana-ib*'"
    machine.before_the_kernel(f"""
        {install} /stage/{package}/build/{package}/*.{package}
        systemctl enable mana-ib-storage.path
    """)
    assert "paths.target.wants" in machine.run(find)
    machine.before_the_kernel(f"{install} build/{package}/*.{package}")
    assert sorted(machine.run(find).split()) == [
        f"/usr/lib/systemd/system/mana-ib-metrics.{kind}" for kind in ("service", "timer")]


def test_an_upgrade_that_does_not_build_keeps_the_old_module(machine, any_dkms):
    in_tree = machine.run("sha256sum <$(modinfo -k $K -n mana_ib)")
    machine.follow("install-package")
    checksums = "sha256sum $(modinfo -k $K -n mana_ib mana_ib_loopback) | cut -c-64"
    before = machine.run(checksums)
    assert machine.run("sha256sum </lib/modules/$K/mana_ib.in-tree") == in_tree
    machine.run("cp /lib/modules/$K/source/include/rdma/ib_verbs.h /tmp")

    script, reason = FAULTS["compile-error"]
    machine.run(script)
    for _ in range(2):
        output = machine.run("dpkg -i build/deb/*.deb")
        assert re.search(reason, output) and KEEPS in output
        machine.assert_has(VERSION)
        assert machine.run(checksums) == before

    machine.run("cp /tmp/ib_verbs.h /lib/modules/$K/source/include/rdma")
    machine.run("dpkg-reconfigure mana-ib-dkms")
    assert "/updates/dkms/" in machine.module("filename")
    machine.run("test ! -e /lib/modules/$K/updates/mana-ib-kept")

    machine.run(f"{script}; dpkg -i build/deb/*.deb")
    machine.follow("remove-package")
    machine.assert_no_trace()


@pytest.mark.parametrize("package", ["deb", "rpm"])
def test_an_upgrade_from_1_1_0_that_does_not_build_keeps_its_module(machine, work, package):
    install = {"deb": "dpkg -i", "rpm": "rpm --nodeps -U"}[package]
    build_old(LAST_OF_1_1_0, work / f"last-{package}", package)
    machine.run(f"""
        {install} /stage/last-{package}/build/{package}/*.{package}
        cp -r . /tmp/next
        cd /tmp/next
        echo 99.0.0 >VERSION
        sed -i '1a #error spoilt' drivers/infiniband/hw/mana/main.c
        make {package}
    """)
    output = machine.run(f"{install} /tmp/next/build/{package}/*.{package}")
    assert "#error spoilt" in output and KEEPS in output
    machine.assert_has("1.1.0")
    assert machine.module("commit").startswith(LAST_OF_1_1_0)
    machine.run({"deb": "dpkg -r", "rpm": "rpm -e"}[package] + " mana-ib-dkms")
    machine.assert_no_trace()


def test_an_upgrade_from_the_first_release_and_a_rollback(machine, work):
    build_old(FIRST_RELEASE, work / "first", "deb")
    install_first = "apt-get install --allow-downgrades /stage/first/build/deb/*.deb"

    machine.run(install_first)
    machine.assert_has("1.0.0")
    assert "rdma_consumer" in machine.run("ls -R /lib/modules/$K/updates")
    machine.follow("install-package")
    machine.assert_has(VERSION)
    assert "rdma_consumer" not in machine.run("ls -R /lib/modules/$K/updates")
    assert "1.0.0" not in machine.run("dkms status; ls /usr/src")
    machine.run(install_first)
    machine.install_kernel()
    machine.assert_has("1.0.0")
    assert "mana-ib" not in machine.run("ls -R /etc/kernel")

    # The first release fails on a kernel that it cannot build for. An upgrade is the way out.
    machine.run(f"mv /tmp/lts-build /lib/modules/$LTS/build; K=$LTS; {FAULTS['refused'][0]}")
    machine.run(f"{install_first} --reinstall", status=100)
    machine.follow("install-package")
    machine.assert_has(VERSION)
    machine.follow("remove-package")
    machine.assert_no_trace()


def test_dkms_installs_a_clone(machine, commit):
    # The manual's command is for the running kernel, which here is the host's.
    machine.run("dkms install . -k $K")
    machine.assert_has(VERSION)
    assert machine.module("commit") == commit
    machine.install_kernel()
    machine.assert_has(VERSION)

    script, reason = FAULTS["compile-error"]
    machine.run(script)
    assert_declined(machine, machine.install_kernel(), reason)

    machine.run(f"dkms remove mana-ib/{VERSION} --all")
    assert "mana" not in machine.install_kernel()
    machine.run("dkms add .")
    machine.follow("remove-dkms")
    machine.assert_no_trace()


def test_a_clone_is_left_to_autoinstall_on_other_distributions(machine):
    machine.run("rm /etc/debian_version; dkms add .; dkms autoinstall -k $K")
    machine.assert_has(VERSION)
    assert "mana-ib" not in machine.run("ls -R /etc/kernel")


@pytest.mark.parametrize("fault", ["refused", "ofed"])
def test_dkms_says_why_it_skips_a_kernel(machine, any_dkms, fault):
    script, reason = FAULTS[fault]
    machine.run(script)
    assert re.search(reason, machine.run("dkms install . -k $K", status=77))
    assert_declined(machine, machine.install_kernel(), reason)


def test_the_rpm_has_what_the_deb_has(machine):
    assert machine.run("rpm -qp --qf '%{NAME} %{VERSION} %{ARCH}' build/rpm/*.rpm") == (
        f"mana-ib-dkms {VERSION} noarch")
    assert {"dkms", "gcc", "make"} < set(machine.run("rpm -qpR build/rpm/*.rpm").split())
    machine.run("""
        dpkg-deb -x build/deb/*.deb /tmp/deb
        mkdir /tmp/rpm
        rpm2cpio build/rpm/*.rpm | cpio -idD /tmp/rpm
        diff -r --no-dereference -x share -x mana-ib-check /tmp/deb /tmp/rpm
        /tmp/rpm/usr/bin/mana-ib-check --version
        ls /tmp/rpm/usr/share/man/man8/mana-ib-check.8*
    """)


def test_the_rpm_follows_kernels_and_survives_a_reinstallation(machine, work, commit):
    (work / "headers.spec").write_text(
        "Name: headers\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\nBuildArch: noarch\n"
        "%description\n%install\nmkdir -p %{buildroot}/usr/src/kernels/next\n"
        "%files\n/usr/src/kernels/next\n")
    machine.run("rpmbuild -bb --define '_topdir /tmp/rpm' /stage/headers.spec")
    # rpm's database knows nothing that dpkg installed.
    rpm = "rpm --nodeps"
    install_headers = f"{rpm} -U --replacepkgs /tmp/rpm/RPMS/noarch/*.rpm"

    machine.before_the_kernel(f"{rpm} -U build/rpm/*.rpm")
    machine.assert_has("")
    machine.run(install_headers)
    machine.assert_has(VERSION)
    assert machine.module("commit") == commit
    machine.run(f"{rpm} --reinstall build/rpm/*.rpm")
    machine.assert_has(VERSION)
    machine.run(f"{rpm} -e mana-ib-dkms")
    machine.assert_no_trace()

    for fault in "compile-error", "ofed":
        script, reason = FAULTS[fault]
        machine.run(script)
        for command in f"{rpm} -U --replacepkgs build/rpm/*.rpm", install_headers:
            output = machine.run(command)
            assert "scriptlet failed" not in output
            assert_declined(machine, output, reason)


def test_the_commit_is_known_or_said_not_to_be(work, commit, tmp_path):
    def of(tree):
        return host.run("sh", tree / "scripts/commit-id").strip()

    clone = tmp_path / "a clone"
    host.run("git", "clone", work / "origin", clone)
    assert of(clone) == commit
    host.run("sh", "-c", "git archive --prefix=archive/ HEAD | tar -xC ..", cwd=clone)
    assert of(tmp_path / "archive") == commit
    shutil.copytree(clone / "scripts", clone / "copy/scripts")
    assert of(clone / "copy") == "unknown"
    (clone / "Kbuild").write_text("")
    assert of(clone) == f"{commit}-dirty"


def test_a_kernel_tree_builds_the_repository_and_its_overlay(work, commit, tmp_path):
    tree, output = tmp_path / "linux", tmp_path / "output"

    def identity(directory):
        # main.c checks that the build found our mana-abi.h.
        assert not trees.warnings_of("-C", output, *ARM64_4K.arguments, directory / "main.o",
                                     directory / "version.o")
        return set(host.run("strings", output / directory / "version.o").split())

    graft.link_tree(graft.stock_source(), tree)
    (tree / DRIVER).rename(tmp_path / "in-tree")
    (tree / DRIVER).symlink_to(work / "clone")
    trees.prepare(ARM64_4K, tree, output)
    assert {f"version={VERSION}", f"commit={commit}"} < identity(DRIVER / DRIVER)

    (tree / DRIVER).unlink()
    (tmp_path / "in-tree").rename(tree / DRIVER)
    host.run("make", "-C", work / "clone", "overlay", f"KSRC={tree}")
    assert {f"version={VERSION}", f"commit={commit}"} < identity(DRIVER)
