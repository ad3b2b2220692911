# SPDX-License-Identifier: GPL-2.0
"""Reads the adapters from sysfs, and says what keeps each from serving any consumer."""

from __future__ import annotations

import ipaddress
from pathlib import Path

from . import installation, network
from .installation import RELOAD
from .kernel import Kernel, read
from .report import Adapter, Driver, Firmware, Gids, Port, Problem, Verdict, without_addresses

PCI_VENDOR = 0x1414
PCI_DEVICES = (0x00b9, 0x00ba, 0x00c1)

# MANA_FEATURE_* in include/net/mana/rnic_cmd.h
FEATURES = {4: "error_cqe", 5: "dev_counters", 6: "multi_port", 7: "msn_in_wqe",
            8: "fmr_in_oob", 9: "extended_wqe", 14: "pow2_sq", 15: "multi_gsi"}
KERNEL_RC = {"extended_wqe": "the extended WQE format", "pow2_sq": "power-of-two send queues"}

PORT_ACTIVE = "4:"
MAX_GIDS = 16  # MANA_MAX_GIDS; the table has more slots, for addresses that have gone
PORT_CM_SUPPORTED = 1 << 16
# What the RDMA core sets aside for headers when it derives a path MTU
ROCE_HEADERS = 96

NEWER_HOST = ("The firmware belongs to the host. Deallocate the machine and start it again to get "
              "another host, or ask Azure which sizes have it.")
OPT_IN = "On Azure, RDMA must be turned on for the NIC, with \"enableGuestRdma\"."

_NO_ADAPTER = Problem(
    "no_adapter", "This machine has no MANA adapter.",
    "Use an Azure size that has MANA, and turn on accelerated networking for its interface.")
_NO_RNIC = Problem(
    "no_rnic", "The adapter has no RDMA function (RNIC): it offers only Ethernet.",
    f"Use an Azure size that offers RDMA on MANA. {OPT_IN} If the VM has had RDMA before, the host "
    "is being serviced: wait.")
_WAIT = ("Wait: it returns by itself, and storage then reconnects. If it is still away after ten "
         "minutes, see the kernel log and Azure's Scheduled Events.")
_REMOVING = Problem(
    "removal_pending", "The RDMA device is being removed, and a consumer has not released it yet.",
    "Look again in a minute. If it is still so, the removal is stuck: the kernel log names the "
    "consumer after \"removal is held up\", and only a reboot may free it.")
_OLD_DEVICE = Problem(
    "old_device", "An earlier RDMA device is still registered, because a consumer has not released "
    "it. That consumer is stuck, and so will be an unload or the next servicing.",
    "The kernel log names it after \"removal is held up\". Unless it lets go, reboot.")


def _away(what: str) -> Problem:
    return Problem("adapter_away", f"{what}, as during servicing of the host.", _WAIT)


def absence(kernel: Kernel) -> Problem:
    """Why no adapter has been found. udev loads these modules only when it sees one."""
    # Built in, as on Ubuntu's azure kernels, mana has no such file.
    if any((kernel.root / "sys/module" / name / "initstate").exists()
           for name in ("mana", "mana_ib")):
        return _away("The adapter's drivers are loaded, but it has been taken away")
    return _NO_ADAPTER


def _number(path: Path) -> int | None:
    try:
        return int(read(path) or "", 0)
    except ValueError:
        return None


def _bits(mask: int) -> list[int]:
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def _bound_driver(device: Path) -> str | None:
    link = device / "driver"
    return link.resolve().name if link.is_symlink() else None


def _read_firmware(directory: Path) -> Firmware | None:
    mask = _number(directory / "features")
    if mask is None:
        return None
    return Firmware(
        feature_mask=hex(mask),
        features=[name for bit, name in FEATURES.items() if mask >> bit & 1],
        page_sizes=[1 << bit for bit in _bits(_number(directory / "page_sizes") or 0)],
        limits={path.name: value for path in sorted(directory.glob("max_*"))
                if (value := _number(path)) is not None},
        bounce_buffers=bool(_number(directory / "bounce_buffers")),
        connections_made=_number(directory / "connections_made"),
        connections_refused=_number(directory / "connections_refused"))


def _own_netdev(function: Path, port: Path) -> Path | None:
    return next((path for path in function.glob("net/*")
                 if _number(path / "dev_port") == int(port.name) - 1), None)


def _upper_name(netdev: Path | None) -> str | None:
    if netdev and (netdev / "master").is_symlink():
        return (netdev / "master").resolve().name
    return netdev.name if netdev else None


def _read_port(function: Path, port: Path, routable: network.GidTable) -> Port:
    """This adds the port's GIDs to `routable`."""
    gids = Gids()
    netdev = None
    entries = sorted(port.glob("gids/*"), key=lambda path: int(path.name))
    free = min(len(entries), MAX_GIDS)
    for entry in entries:
        gid = ipaddress.IPv6Address(read(entry) or "::")
        if gid.is_unspecified:
            continue
        free -= 1
        interface = read(port / "gid_attrs/ndevs" / entry.name)
        netdev = netdev or interface
        if gid.ipv4_mapped or not gid.is_link_local:
            routable[gid.ipv4_mapped or gid] = interface or ""
        if gid.ipv4_mapped:
            gids.ipv4 += 1
        elif gid.is_link_local:
            gids.link_local += 1
        else:
            gids.ipv6 += 1

    # The GIDs name the interface with the addresses, which on Azure is above the port's own.
    own = _own_netdev(function, port)
    netdev = netdev or (own.name if own else None)
    mtu = _number(own / "mtu") if own else None
    return Port(
        number=int(port.name),
        active=(read(port / "state") or "").startswith(PORT_ACTIVE),
        connection_manager=bool((_number(port / "cap_mask") or 0) & PORT_CM_SUPPORTED),
        netdev=netdev and without_addresses(netdev),
        mtu=mtu,
        path_mtu=mtu and next((size for size in (4096, 2048, 1024, 512)
                               if size + ROCE_HEADERS <= mtu), 256),
        gids=gids, free_gids=free)


def _roce_ports(device: Path) -> list[Path]:
    """A port for raw packets alone has no table of GIDs."""
    return sorted((port for port in device.glob("ports/*") if (port / "gids/0").exists()),
                  key=lambda path: int(path.name))


def _full_table(port: Port, verdict: Verdict) -> Problem:
    return Problem("gid_table_full", f"The GID table of port {port.number} is full, so RDMA cannot "
                   "use any address that came later.",
                   "See which are in it with \"ibv_devinfo -v\". Remove addresses that are not "
                   "needed, and add the one for storage again.", verdict)


def port_problem(port: Port) -> Problem | None:
    name = port.netdev or "its interface"
    if not port.connection_manager:
        return Problem("no_connection_manager",
                       f"The firmware cannot make connections on port {port.number}.",
                       "Use the first port.")
    if not port.active:
        return Problem("link_down", f"The link of port {port.number} is down.",
                       f"Run \"ip link set {port.netdev or 'INTERFACE'} up\". If it is up but has "
                       "no carrier, the fault is in the host or the network.")
    if not port.gids.ipv4 + port.gids.ipv6 and port.free_gids:
        return Problem("no_address", f"Port {port.number} has no GID that can be routed.",
                       f"Give {name} an IP address. If it has one, the firmware refused it: "
                       "see the kernel log.")
    return None if port.gids.ipv4 + port.gids.ipv6 else _full_table(port, "no")


def _is_being_removed(device: Path) -> bool:
    return bool(_number(device / "firmware/removing"))


class Function:
    """An adapter's PCI function."""

    def __init__(self, path: Path, kernel: Kernel, driver: Driver) -> None:
        self._path = path
        # One that a stuck consumer holds can stay registered beside its successor.
        devices = list(filter(_roce_ports, sorted(path.glob("infiniband/*"))))
        self.device = min(devices, key=_is_being_removed, default=None)
        self.names = [device.name for device in path.glob("infiniband/*")]
        self.leaving = list(filter(_is_being_removed, devices))
        self.gids: network.GidTable = {}
        # By port. On Azure these are the synthetic interfaces, which outlive the adapter.
        self.interfaces: dict[int, str] = {}
        self.adapter = Adapter(
            pci_id=f"{PCI_VENDOR:04x}:{_number(path / 'device') or 0:04x}",
            pci_driver=_bound_driver(path), rdma_device=None, firmware=None, ports=[])
        if self.device:
            self.adapter.rdma_device = without_addresses(self.device.name)
            self.adapter.firmware = _read_firmware(self.device / "firmware")
            for directory in _roce_ports(self.device):
                port = _read_port(path, directory, self.gids)
                self.adapter.ports.append(port)
                self.interfaces[port.number] = (_upper_name(_own_netdev(path, directory)) or
                                                port.netdev or f"port{port.number}")

        missing = self._missing_layer(kernel, driver)
        self.adapter.problems = [missing] if missing else [
            *self._unfitness(), *installation.drift(kernel, driver)]

    def hindrance(self, device: str, port: int | None) -> Problem | None:
        """What stops a connection that exists, if that is on this function"""
        if any(path.name == device for path in self.leaving):
            return _REMOVING
        if self.device and self.device.name == device:
            return next((port_problem(each) for each in self.adapter.ports
                         if each.number == port and not each.active), None)
        return None

    def _missing_layer(self, kernel: Kernel, driver: Driver) -> Problem | None:
        """The first of mana.ko, the RDMA function and this driver that is not there"""
        # A removal unlinks each layer before it waits for the consumers.
        if self.device and _is_being_removed(self.device):
            return _REMOVING
        if self.adapter.pci_driver != "mana":
            holder = self.adapter.pci_driver
            return Problem("mana_not_bound", "The Ethernet driver, mana.ko, does not have the "
                           "adapter" + (f": {holder} has." if holder else "."),
                           f"Unbind {holder}, and bind mana." if holder else
                           "mana.ko is loaded, so it was unbound or its probe failed: see the "
                           "kernel log, and bind it again." if kernel.is_loaded("mana") else
                           "Run \"modprobe mana\".")

        auxiliary = next(self._path.glob("mana.rdma.*"), None)
        if not auxiliary:
            if driver.loaded == "ours" and not any(self._path.glob("mana.eth.*")):
                return _away("mana.ko is resetting the adapter")
            if any(map(_number, self._path.glob("infiniband/*/firmware/had_rnic"))):
                return _away("The host has suspended the adapter's RDMA function")
            return _NO_RNIC
        if driver.loaded != "ours":
            return installation.problem(kernel, driver)
        if not _bound_driver(auxiliary):
            return Problem("driver_not_bound", "mana_ib is loaded, but does not have the adapter.",
                           f"Run {RELOAD}. If that does not help, the kernel log says why not.")
        if self.device:
            return None if self.adapter.firmware else installation.problem(kernel, driver)

        kind = read(auxiliary / "rdma_device")
        if kind == "roce":
            return Problem("other_namespace", "The RDMA device is in another network namespace, "
                           "such as a container's.", "Run this there, or bring it back from there "
                           "with \"rdma dev set DEVICE netns NAME\".")
        if kind == "none":
            return Problem("probe_pending", "mana_ib has the adapter, but could not make a device.",
                           "It tries again for a minute, and the kernel log says why. After "
                           f"that, run {RELOAD}.")
        # An older mana.ko makes the auxiliary device whether or not there is an RNIC.
        return _NO_RNIC

    def _unfitness(self) -> list[Problem]:
        assert self.adapter.firmware
        problems = [Problem(f"no_{feature}", f"The firmware lacks {words}, which kernel RC queue "
                            "pairs need.", NEWER_HOST)
                    for feature, words in KERNEL_RC.items()
                    if feature not in self.adapter.firmware.features]
        of_ports = [port_problem(port) for port in self.adapter.ports]
        if all(of_ports):
            problems += filter(None, of_ports)
        else:
            problems += [_full_table(port, "yes") for port in self.adapter.ports
                         if not port.free_gids]
            problems += network.problems(self.gids)
        if self.leaving:
            problems.append(_OLD_DEVICE)
        if self.adapter.firmware.connections_refused and not self.adapter.firmware.connections_made:
            problems.append(Problem(
                "connections_refused", "The device is active, but its firmware has refused every "
                "connection so far.", f"{OPT_IN} Then test with --peer."))
        return problems


def find(kernel: Kernel, driver: Driver) -> list[Function]:
    return [Function(path, kernel, driver)
            for path in sorted(kernel.root.glob("sys/bus/pci/devices/*"))
            if _number(path / "vendor") == PCI_VENDOR and _number(path / "device") in PCI_DEVICES]
