# SPDX-License-Identifier: GPL-2.0
"""What is read from sysfs, and the verdicts that follow."""

import gzip

import pytest

from conftest import GIDS, LIMITS, NO_GID, interface
from manacheck.report import without_addresses


def test_healthy_machine_is_described_and_serves_all(machine):
    assert machine.objections() == {}
    report = machine.report()
    assert report["mana_ib"] == {"loaded": "ours", "installed": "ours", "version": "1.0.0",
                                 "installed_version": None}
    assert report["adapters"] == [{
        "pci_id": "1414:00ba", "pci_driver": "mana", "rdma_device": "mana_0",
        "firmware": {
            "feature_mask": "0x8000c3f0", "page_sizes": [4096, 2 << 20, 1 << 30], "limits": LIMITS,
            "features": ["error_cqe", "dev_counters", "multi_port", "msn_in_wqe", "fmr_in_oob",
                         "extended_wqe", "pow2_sq", "multi_gsi"], "bounce_buffers": False,
            "connections_made": None, "connections_refused": None},
        "ports": [{"number": 1, "active": True, "connection_manager": True, "netdev": "eth0",
                   "mtu": 1500, "path_mtu": 1024, "gids": {"ipv4": 1, "ipv6": 1, "link_local": 1},
                   "free_gids": 1}],
        "problems": [], "loopback": None, "peer": None, "connections": None, "counters": None}]
    text = machine.run()[1]
    assert "4K 2M 1G" in text and "Verdict: yes, from reading alone." in text


def test_no_adapter(machine):
    machine.remove(machine.function)
    machine.refuses("no_adapter", "This machine has no MANA adapter.")


def test_ethernet_driver_missing_or_displaced(machine):
    machine.remove(machine.function / "infiniband")
    machine.remove(machine.function / "driver")
    machine.refuses("mana_not_bound", '"modprobe mana"')
    machine.bind(machine.function, "vfio-pci")
    machine.refuses("mana_not_bound", "Unbind vfio-pci")


@pytest.mark.parametrize("linux_6_12", [False, True])
def test_no_rnic(machine, linux_6_12):
    machine.remove(machine.device)
    if not linux_6_12:
        machine.remove(machine.function / "mana.rdma.0")
    machine.refuses("no_rnic", "no RDMA function")


def test_driver_not_loaded_or_not_bound(machine):
    machine.remove(machine.function / "infiniband")
    machine.remove(machine.function / "mana.rdma.0/driver")
    machine.refuses("driver_not_bound", "the kernel log says why")
    machine.remove("sys/module/mana_ib")
    machine.refuses("driver_not_loaded", 'not loaded. Run "modprobe mana_ib".')
    machine.list_modules(without="mana_ib")
    machine.refuses("driver_not_loaded", "make install")


def test_remedy_for_the_in_tree_driver_depends_on_what_is_installed(machine):
    machine.remove("sys/module/mana_ib/version")
    machine.remove(machine.device / "firmware")
    machine.refuses("in_tree_driver", "mana_ib is the kernel's own", "rebuild the initramfs",
                    '"mana-ib-reload"')
    machine.list_modules(without="mana_ib", extra=["kernel/drivers/mana_ib.ko.xz"])
    machine.refuses("in_tree_driver", "make install")
    machine.remove("sys/module/mana_ib")
    machine.write(machine.modules / "modules.builtin", "kernel/drivers/mana_ib.ko")
    machine.refuses("in_tree_driver", "built into this kernel")


def unload(machine):
    machine.remove(machine.function / "infiniband")
    machine.remove("sys/module/mana_ib")


def test_kernel_that_dkms_or_an_installation_has_missed(machine):
    unload(machine)
    machine.list_modules(without="mana_ib")
    machine.write("lib/modules/6.1/updates/mana-ib/mana_ib.ko", "")
    machine.refuses("driver_not_loaded", "does not find it for this kernel")
    machine.write("var/lib/dkms/mana-ib/1.2.0/source", "")
    machine.refuses("driver_not_loaded", "has skipped this kernel", "headers are missing",
                    f"dkms install mana-ib/1.2.0 -k {machine.modules.name}")
    machine.write(machine.modules / "build/Makefile", "")
    assert "headers" not in machine.run()[1]


def test_hpc_images_have_a_blacklist_or_ofed(machine):
    unload(machine)
    machine.write("etc/modprobe.d/a.conf", "# blacklist mana_ib\nblacklist mana_ib_loopback")
    assert "blacklists" not in machine.run()[1]
    machine.write("proc/cmdline", "ro modprobe.blacklist=nouveau,mana_ib")
    machine.refuses("driver_not_loaded", "command line blacklists it")
    machine.write("etc/modprobe.d/hpc.conf", "blacklist mana_ib")
    machine.refuses("driver_not_loaded", "/etc/modprobe.d/hpc.conf blacklists it")
    machine.list_modules(extra=["updates/dkms/ib_core.ko"])
    machine.refuses("foreign_rdma_core", "DOCA-OFED")


def test_servicing_is_not_taken_for_the_wrong_size(machine):
    machine.remove(machine.device)
    machine.remove(machine.function / "mana.rdma.0")
    machine.write(machine.function / "infiniband/a_raw_device/firmware/had_rnic", 1)
    machine.refuses("adapter_away", "has suspended")
    machine.remove(machine.function / "infiniband")
    machine.remove(machine.function / "mana.eth.0")
    machine.refuses("adapter_away", "resetting")
    machine.remove(machine.function)
    machine.write("sys/module/mana/initstate", "live")
    machine.refuses("adapter_away", "has been taken away")


def test_adapter_that_is_away_from_a_kernel_with_mana_built_in(machine):
    machine.remove(machine.function)
    machine.write(machine.modules / "modules.builtin", "kernel/drivers/net/mana.ko")
    machine.refuses("no_adapter")
    machine.write("sys/module/mana_ib/initstate", "live")
    machine.refuses("adapter_away", "has been taken away")


@pytest.mark.parametrize("in_tree_is_loaded", [False, True])
def test_advice_on_signatures_follows_lockdown_and_secure_boot(machine, in_tree_is_loaded):
    unload(machine)
    if in_tree_is_loaded:
        machine.write("sys/module/mana_ib/refcnt", 0)
    code = "in_tree_driver" if in_tree_is_loaded else "driver_not_loaded"
    machine.install("updates/mana_ib.ko", version="1.0.0")
    machine.write("sys/kernel/security/lockdown", "[none] integrity confidentiality")
    assert "signed" not in machine.says()
    machine.write("sys/module/module/parameters/sig_enforce", "Y")
    machine.refuses(code, "and the installed one is not.", 'take "module.sig_enforce" off')

    machine.write("sys/module/module/parameters/sig_enforce", "N")
    machine.write("sys/kernel/security/lockdown", "none [integrity] confidentiality")
    machine.install("updates/mana_ib.ko", version="1.0.0", sig_id="PKCS#7")
    variable = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
    machine.write(variable, "")
    (machine.root / variable).write_bytes(b"\6\0\0\0\0")
    machine.refuses(code, "only signed modules. With Secure Boot off", 'take "lockdown" off')
    (machine.root / variable).write_bytes(b"\6\0\0\0\1")
    machine.refuses(code, "only signed modules. Sign it with a key")


def test_module_is_known_by_what_it_is_and_not_by_where(machine):
    unload(machine)
    machine.write("sys/module/mana_ib/refcnt", 0)
    machine.install("updates/dkms/mana_ib.ko.xz", intree="Y")
    assert machine.report()["mana_ib"]["installed"] == "other"
    machine.refuses("in_tree_driver", "updates/dkms/mana_ib.ko.xz is not this driver")
    machine.install("kernel/drivers/mana_ib.ko", intree="Y", version="1.0.0")
    machine.refuses("in_tree_driver", "This driver is installed")


def test_installed_module_that_is_not_the_loaded_one(machine):
    machine.write("sys/module/mana_ib/srcversion", "A1")
    machine.install("updates/mana_ib.ko", version="1.0.0", srcversion="A1")
    assert machine.objections() == {}
    machine.install("updates/mana_ib.ko", version="1.2.0", srcversion="B2")
    machine.refuses("version_differs", "but version 1.2.0 is installed", verdict="unknown")
    machine.install("updates/mana_ib.ko", version="1.0.0", srcversion="B2")
    machine.refuses("version_differs", "another build", verdict="unknown")
    machine.install("kernel/drivers/mana_ib.ko", intree="Y")
    assert machine.objections("--consumer=rds") == {"rds": ["yes", "driver_not_installed"]}


def test_stuck_removal_hides_neither_itself_nor_its_successor(machine):
    machine.write(machine.device / "firmware/removing", 1)
    machine.remove(machine.function / "driver")
    machine.refuses("removal_pending", "removal is held up")
    machine.add_adapter(machine.function.name, "mana_1")
    assert machine.report()["adapters"][0]["rdma_device"] == "mana_1"
    machine.refuses("old_device", "An earlier RDMA device is still registered")
    machine.remove(machine.device)
    assert machine.objections() == {}


def test_address_without_a_gid_beside_one_that_has_it(machine):
    machine.write(machine.port / "gids/2", NO_GID)
    machine.refuses("address_without_gid", "RDMA cannot use 1 IPv4 address of eth0")
    assert "192." not in machine.says().replace(machine.modules.name, "")


def test_addresses_that_should_have_no_gid(machine):
    interfaces = machine.answers["ip -j address show"]
    interfaces.append(interface("docker0", "198.51.100.1"))
    interfaces[1]["addr_info"] += interface("", "2001:db8::5", tentative=True)["addr_info"]
    interfaces[1]["addr_info"] += interface("", "fe80::5", scope="link")["addr_info"]
    assert machine.objections() == {}
    interfaces.append(interface("eth0.5", "203.0.113.1", link="eth0"))
    assert machine.objections("--consumer=rds") == {"rds": ["yes", "address_without_gid"]}


def test_namespace_that_sees_the_device_but_has_no_interface_on_it(machine):
    machine.answers["ip -j address show"] = [interface("eth0", "198.51.100.2")]
    machine.refuses("no_interface", "none of its interfaces is in it")

    machine.answers["ip -j address show"].append(interface("ipvlan0", "192.0.2.9"))
    machine.write(machine.port / "gids/4", "0000:0000:0000:0000:0000:ffff:c000:0209")
    machine.write(machine.port / "gid_attrs/ndevs/4", "ipvlan0")
    assert machine.objections() == {}


def test_addresses_out_of_sight_give_no_verdict(machine):
    del machine.answers["ip -j address show"]
    machine.refuses("addresses_unknown", "there is no ip", verdict="unknown")


@pytest.mark.parametrize("kind, code", [("roce", "other_namespace"), ("none", "probe_pending"),
                                        ("raw", "no_rnic")])
def test_device_that_cannot_be_seen(machine, kind, code):
    machine.remove(machine.device)
    machine.write(machine.function / "mana.rdma.0/rdma_device", kind)
    machine.refuses(code)


def test_gid_table_is_full_with_16_however_many_slots_it_has(machine):
    for index in range(len(GIDS), 128):
        machine.write(machine.port / f"gids/{index}", GIDS[0] if index < 17 else NO_GID)
    assert machine.objections("--consumer=rds") == {"rds": ["yes", "gid_table_full"]}


def test_full_gid_table_is_a_note_unless_no_routable_address_is_in_it(machine):
    machine.write(machine.port / "gids/1", GIDS[0])
    assert machine.objections("--consumer=rds") == {"rds": ["yes", "gid_table_full"]}
    for index in (2, 3):
        machine.write(machine.port / f"gids/{index}", GIDS[0])
    machine.refuses("gid_table_full")


def test_firmware_that_has_refused_every_connection(machine):
    assert "no connection yet" in " ".join(machine.run()[1].split())
    machine.write(machine.device / "firmware/connections_refused", 3)
    machine.refuses("connections_refused", "enableGuestRdma")
    machine.write(machine.device / "firmware/connections_made", 1)
    assert machine.objections() == {} and "enableGuestRdma" not in machine.run()[1]


@pytest.mark.parametrize("line, words", [
    ("# CONFIG_INFINIBAND_ISER is not set", "No package adds it"),
    ("CONFIG_INFINIBAND_ISER=m", "package of extra modules.")])
def test_advice_for_a_missing_module_follows_the_configuration(machine, line, words):
    machine.list_modules(without="ib_iser.")
    machine.write(machine.config, line)
    assert words in " ".join(machine.run("--consumer=iser-initiator")[1].split())


def test_a_version_alone_does_not_make_a_driver_ours(machine):
    machine.remove(machine.device / "firmware")
    machine.refuses("in_tree_driver")


@pytest.mark.parametrize("mask, code, words", [("0x4000", "no_extended_wqe", "extended WQE format"),
                                               ("0x200", "no_pow2_sq", "power-of-two")])
def test_firmware_without_kernel_rc(machine, mask, code, words):
    machine.write(machine.device / "firmware/features", mask)
    machine.refuses(code, words)


def test_one_usable_port_is_enough(machine):
    machine.write(machine.port / "state", "1: DOWN")
    machine.refuses("link_down", "The link of port 1 is down.", "ip link set eth0 up")
    second = machine.add_port(machine.device, 2)
    assert machine.objections() == {}
    machine.write(second / "cap_mask", "0x04000000")
    assert machine.objections()["rds"] == ["no", "link_down", "no_connection_manager"]


def test_link_local_address_is_not_enough(machine):
    for index in (2, 3):
        machine.write(machine.port / f"gids/{index}", NO_GID)
    machine.refuses("no_address", "Give eth0 an IP address.")
    machine.write(machine.port / "gids/0", NO_GID)
    machine.refuses("no_address", "Give enP1s1 an IP address.")


@pytest.mark.parametrize("mtu, path_mtu", [(68, 256), (1119, 512), (1120, 1024), (4191, 2048),
                                           (4192, 4096), (9000, 4096)])
def test_path_mtu_leaves_room_for_headers(machine, mtu, path_mtu):
    machine.write(machine.function / "net/enP1s1/mtu", mtu)
    assert machine.report()["adapters"][0]["ports"][0]["path_mtu"] == path_mtu


def test_one_usable_adapter_is_enough_and_the_other_is_still_explained(machine):
    machine.add_adapter("7871:00:00.0", "mana_1")
    machine.write(machine.port / "state", "1: DOWN")
    assert machine.objections() == {}
    assert "The link of port 1 is down." in machine.run()[1]


@pytest.mark.parametrize("module, consumers", [
    ("rpcrdma", ["nfs-client", "nfs-server"]), ("nfsd.ko", ["nfs-server"]),
    ("ib_iser.", ["iser-initiator"]), ("nvmet-", ["nvme-target"]), ("ib_srp.", ["srp-initiator"]),
    ("rds", ["rds"]), ("rnbd-s", ["rnbd-server"]), ("smc", ["smc-r"]), ("9pnet", ["9p-client"]),
    ("ksmbd", ["smb-server"])])
def test_missing_module_stops_only_its_consumers(machine, module, consumers):
    machine.list_modules(without=module)
    assert machine.objections() == dict.fromkeys(consumers, ["no", "no_module"])


def test_module_may_be_built_in_or_loaded_from_elsewhere(machine):
    machine.list_modules(without="nvme")
    machine.write(machine.modules / "modules.builtin", "kernel/drivers/nvme/host/nvme-rdma.ko")
    machine.write("sys/module/nvmet_rdma/refcnt", 0)
    assert machine.objections() == {}


def test_modules_out_of_sight_give_no_verdict(machine):
    machine.remove(machine.modules)
    machine.refuses("modules_unknown", "outside any container", verdict="unknown")


def test_smb_direct_must_be_configured(machine):
    machine.remove(machine.config)
    assert machine.objections() == dict.fromkeys(["smb-client", "smb-server"],
                                                 ["unknown", "config_unknown"])
    (machine.root / "proc").mkdir()
    (machine.root / "proc/config.gz").write_bytes(
        gzip.compress(b"# CONFIG_CIFS_SMB_DIRECT is not set\nCONFIG_SMB_SERVER_SMBDIRECT=y\n"))
    assert machine.objections() == {"smb-client": ["no", "not_configured"]}


def test_parameter_that_needs_a_global_key(machine):
    machine.write("sys/module/nvme_rdma/parameters/register_always", "N")
    machine.write("sys/module/ib_srp/parameters/register_always", "Y")
    assert machine.objections() == {"nvme-host": ["no", "module_parameter"]}


def test_smb_direct_needs_six_sges_besides_the_one_that_the_driver_takes(machine):
    machine.write(machine.device / "firmware/max_send_sge", 7)
    assert machine.objections() == {}
    machine.write(machine.device / "firmware/max_send_sge", 6)
    assert machine.objections() == dict.fromkeys(["smb-client", "smb-server"],
                                                 ["no", "limit_too_low"])


def test_bounce_buffers_rule_out_only_what_the_driver_refuses(machine):
    machine.write(machine.device / "firmware/bounce_buffers", 1)
    assert machine.objections() == dict.fromkeys(["rnbd-server", "smc-r"], ["no", "bounce_buffers"])


def test_srp_target_needs_four_reads(machine):
    machine.write(machine.device / "firmware/max_outbound_reads", 1)
    assert machine.objections() == {"srp-target": ["no", "limit_too_low"]}


def test_any_consumer_will_do_unless_some_are_named(machine):
    machine.list_modules(without="rds")
    machine.remove(machine.config)
    assert machine.run()[0] == 0
    assert machine.run("--consumer=nfs-client", "--consumer=nvme-host")[0] == 0
    assert machine.run("--consumer=nfs-client", "--consumer=smb-client")[0] == 3
    assert machine.run("--consumer=smb-client", "--consumer=rds")[0] == 1
    assert len(machine.report("--consumer=rds", "--consumer=rds")["consumers"]) == 1


def test_names_that_udev_makes_from_addresses_are_hidden(machine):
    machine.add_port(machine.device, 1, netdev="enx7c1e520a0b0c")
    machine.write(machine.port / "state", "1: DOWN")
    machine.device.rename(machine.device.with_name("rocex7e1e52fffe0a0b0c"))
    for argv in ([], ["--json"]):
        output = machine.run(*argv)[1].replace(machine.modules.name, "")
        assert "enx<hidden>" in output and "rocex<hidden>" in output
        for part in ("0b0c", "fe80", "2001", "c000", "192.", "7870"):
            assert part not in output


@pytest.mark.parametrize("address", [
    "192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1", "7C:1E:52:0A:0B:0C", "7e1e:52ff:fe0a:0b0c",
    "0xffff888003a4c000", "ffff888003a4c000", "18446612682131161088", "7870:00:00.0"])
def test_every_kind_of_address_is_hidden(address):
    assert without_addresses(f"line 7: at {address}, vendor 0x1c7") == \
        "line 7: at <hidden>, vendor 0x1c7"


def test_what_cannot_be_understood_is_not_a_no(machine):
    machine.write(machine.port / "gids/0", "junk")
    assert machine.run() == (3, "")
