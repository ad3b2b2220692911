# SPDX-License-Identifier: GPL-2.0
"""The binary packages and the cloud-init file, on a guest with Secure Boot and no compiler."""

import os
import re
import shutil

import pytest
import yaml

import manual
from manalab import archive, host, kernel, secureboot
from manalab.errors import Unavailable
from servicing import kernel_log

VERSION = (host.CHECKOUT / "VERSION").read_text().strip()
USER_DATA = host.CHECKOUT / "Documentation/cloud-init.yaml"
RECIPES = manual.commands("recipes")
REMOVE = "dpkg -r $(dpkg-query -W -f '${Package} ' 'mana-ib-[mt]*')"
REJECTED = "Key was rejected by service"


def build(kind, key, certificate, copy_to):
    """Every package of the checkout's shares one build of the modules."""
    home = copy_to.with_name(f"{copy_to.name} $(b) 'c\"")
    home.mkdir()
    shutil.copy(key, home / "mok.key")
    host.run("openssl", "x509", "-in", certificate, "-outform", "DER", "-out", home / "mok.der")
    command = manual.commands("install")["build-binary"].replace("-deb", f"-{kind}")
    output = host.run("env", f"HOME={home}", f"KDIR={kernel.get('stock').headers}",
                      f"MO={host.BUILD}/packaged", "sh", "-c", command,
                      cwd=host.CHECKOUT)
    copy_to.mkdir()
    for name in re.findall(rf"^build/binary-{kind}/.*", output, re.MULTILINE):
        shutil.move(host.CHECKOUT / name, copy_to)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    top = tmp_path_factory.mktemp("packages")
    # Its certificate has the same name as the enrolled one.
    build("deb", *secureboot.make_key(top), top / "stranger")
    for kind in "deb", "rpm":
        build(kind, *secureboot.enrolled_key(), top / kind)
    return top


def loaded(guest):
    return guest.output("cd /sys/module/mana_ib; cat version 2>/dev/null || echo in-tree")


def remove_with_the_timer_on(guest, remove):
    guest.run(f"{manual.commands('monitoring')['timer']}\n{remove}", timeout=300)
    assert guest.output("find /etc/systemd -name 'mana-ib-metrics*'") == ""
    assert guest.run("systemctl is-active mana-ib-metrics.timer", check=False).status


@pytest.mark.full
@pytest.mark.lab(kernel=secureboot.KERNEL, peer_kernel="stock", userland="debian-13", azure=True,
                 systemd=True, services=True, driver="in-tree", slub_debug=False, cpus=1)
def test_an_enrolled_key_gives_storage_and_another_leaves_the_in_tree_module(packages, pair):
    client, server = pair.client, pair.server
    manual.await_boot(pair)
    server.load_driver("ours")
    serving = server.start(RECIPES["addresses"] + RECIPES["nfs-server"])
    for name in "stranger", "deb", "rpm":
        shutil.copytree(packages / name, client.share / "files" / name)
    assert "Secure boot enabled" in kernel_log(client)
    assert client.run("command -v cc gcc make dkms", check=False).status

    # DKMS and "make install" know only the name of the signer.
    for signer, status in ("mana_ib", 0), ("DKMS module signing key", 1), ("", 1):
        assert client.run(f"$CHECKOUT/scripts/check-signature '{signer}'",
                          check=False).status == status

    stranger = "dpkg -i /lab/files/stranger/*.deb"
    assert "is not enrolled" in client.output(stranger, timeout=300)
    reload = client.run("mana-ib-reload", check=False)
    assert reload.status == 1 and REJECTED in reload.output
    assert loaded(client) == "in-tree"
    assert REJECTED in client.output("rmmod mana_ib; modprobe mana_ib")
    assert loaded(client) == "in-tree"

    # As at boot, with the in-tree module where DKMS's hook leaves it
    client.run("""
        cd /lib/modules/$(uname -r)
        mv kernel/drivers/infiniband/hw/mana/mana_ib.ko mana_ib.in-tree
        rmmod mana_ib
        echo 'the test triggers udev' >/dev/kmsg
        udevadm trigger --action=add --subsystem-match=auxiliary --settle
        mv mana_ib.in-tree kernel/drivers/infiniband/hw/mana/mana_ib.ko
    """)
    log = client.output("dmesg").partition("the test triggers udev")[2]
    assert re.search(f"loaded the in-tree module.*{REJECTED}", log)
    assert loaded(client) == "in-tree"
    client.run(REMOVE, timeout=300)

    [script] = yaml.safe_load(USER_DATA.read_text())["runcmd"]
    script, count = re.subn(r"(?m)^url=.*\nversion=.*",
                            f"url=file:///lab/files/deb\nversion={VERSION}", script)
    assert count == 1
    (client.share / "files/runcmd").write_text(script)
    assert "not enrolled" not in client.output("sh /lab/files/runcmd", timeout=300)
    assert loaded(client) == VERSION
    serving.wait(300)
    client.run("""
        wait-rdma
        head -c 1M /dev/urandom | tee /lab/files/data >/mnt/share/file
        grep '/mnt/share .*proto=rdma' /proc/mounts
        mana-ib-check --loopback
    """, timeout=300)
    assert client.model.counters()["tx_bytes"] > 1 << 20
    assert server.output("sha256sum </srv/share/file") == client.output(
        "sha256sum </lab/files/data")

    # Neither a second run nor a package that would be rejected changes anything.
    identity = "stat -c %i /sys/module/mana_ib; sha256sum /etc/fstab $(modinfo -n mana_ib)"
    before = client.output(identity)
    client.run("sh /lab/files/runcmd", timeout=300)
    refused = client.run("dpkg -i /lab/files/stranger/mana-ib-modules*", check=False)
    assert refused.status and "so it stays" in refused.output
    assert client.output(identity) == before
    assert client.output("dpkg --audit") == ""

    remove_with_the_timer_on(client, REMOVE)
    client.run("rpm --nodeps -i /lab/files/rpm/*.rpm; rmmod mana_ib; modprobe mana_ib", timeout=300)
    assert loaded(client) == VERSION
    client.run("cmp <(dd if=/mnt/share/file bs=1M iflag=direct) /lab/files/data", timeout=300)
    remove_with_the_timer_on(client, "rpm --nodeps -e $(rpm -qa 'mana-ib*')")
    assert client.output("""
        find /usr/{bin,lib/modprobe.d,lib/modules/*/updates} -name '*mana[-_]ib*'
        modinfo -F version mana_ib
    """) == ""
    # The lab expects the module that it installed itself.
    pair.check()
    pair.close()


def fetch_cloud_init(top):
    for suite in archive.suites(["trixie"]):
        suite.unpack(["cloud-init"], top, with_dependencies=True)
        return
    raise Unavailable("Debian's archive has no trixie")


@pytest.mark.full
def test_the_user_data_passes_the_schema_of_cloud_init(tmp_path):
    """It is only unpacked, and gets neither a network nor a source of metadata to look for."""
    if os.geteuid():
        pytest.skip("a network namespace needs root, or user namespaces")
    try:
        top = host.cached("cloud-init", fetch_cloud_init)
    except Unavailable as error:
        pytest.skip(error.cause)
    (tmp_path / "cloud.cfg").write_text(yaml.dump({
        "datasource_list": [], "system_info": {"paths": {
            "cloud_dir": f"{tmp_path}/state", "run_dir": f"{tmp_path}/run"}}}))
    python = ["unshare", "--net", "env", f"CLOUD_CFG={tmp_path}/cloud.cfg",
              f"PYTHONPATH={top}/usr/lib/python3/dist-packages", "python3"]
    host.run(*python, "-c",
             "from cloudinit.stages import Init; assert Init().cfg['datasource_list'] == []")
    output = host.run(*python, top / "usr/bin/cloud-init", "schema", "--config-file", USER_DATA)
    assert "Valid schema" in output and "Skipping" not in output, output
