# SPDX-License-Identifier: GPL-2.0
"""The addresses and routes of this network namespace, held against the adapter's GIDs."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Union

from . import programs
from .report import Problem, without_addresses

Address = Union[IPv4Address, IPv6Address]
# The routable GIDs, each with the name of its interface
GidTable = dict[Address, str]

_WHY_NO_GID = ("The kernel log says why an address got no GID, and \"ibv_devinfo -v\" lists those "
               "that did. Mend that, then delete the address and add it again.")
NO_GID_TO_LISTEN_ON = Problem(
    "address_without_gid", "No address on which it listens has a GID.",
    f"Give the adapter's interface such an address. {_WHY_NO_GID}")


def parse(text: str) -> Address | None:
    """None for a host's name"""
    try:
        address = ip_address(text.strip("[]").partition("%")[0])
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: str

    @staticmethod
    def of(host: str, port: str) -> Endpoint:
        """Equal for every spelling of an address"""
        return Endpoint(str(parse(host) or host), port)

    @staticmethod
    def split(text: str) -> Endpoint:
        host, _, port = text.rpartition(":")
        return Endpoint.of(host, port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass
class _Interface:
    name: str
    lower: str | None
    addresses: set[Address]


def _interfaces() -> list[_Interface]:
    """From netlink, since /sys shows the namespace of whoever mounted it."""
    return [_Interface(link["ifname"], link.get("link"),
                       {address for entry in link.get("addr_info", [])
                        if entry.get("scope") in ("global", "site") and not entry.get("tentative")
                        if (address := parse(entry["local"])) and not address.is_link_local})
            for link in programs.objects("ip", "address", "show")]


def _without_gid(interface: _Interface, gids: GidTable) -> str:
    versions: list[int] = [address.version for address in interface.addresses - set(gids)]
    return " and ".join(f"{count} IPv{version} address{'es' * (count > 1)}" for version in (4, 6)
                        if (count := versions.count(version)))


def problems(gids: GidTable) -> Iterator[Problem]:
    """For an adapter that has a routable GID"""
    try:
        interfaces = _interfaces()
    except programs.Failed as error:
        yield Problem("addresses_unknown", f"The addresses cannot be listed: {error}.",
                      "That takes the ip command of iproute2.", "unknown")
        return

    ours = {interface.name for interface in interfaces
            if any(gids.get(address) == interface.name for address in interface.addresses)}
    if not ours:
        yield Problem("no_interface", "The RDMA device can be seen from this network namespace, "
                      "but none of its interfaces is in it.",
                      "Connect storage in the host's namespace, or give this one an ipvlan on the "
                      "adapter's interface.")
    for interface in interfaces:
        name, lacking = without_addresses(interface.name), _without_gid(interface, gids)
        if lacking and interface.name in ours:
            yield Problem("address_without_gid", f"RDMA cannot use {lacking} of {name}, for want "
                          "of a GID.", _WHY_NO_GID)
        elif lacking and interface.lower in ours:
            yield Problem("address_without_gid", f"RDMA cannot use {lacking} of {name}: a VLAN, "
                          "a macvlan or MACsec gets no GID.",
                          "Give storage an address of the interface below it.", "yes")


def serves(listener: Address, gids: Collection[Address]) -> bool:
    """A listener on "::" takes IPv4 too."""
    if listener.is_unspecified:
        return any(gid.version <= listener.version for gid in gids)
    return listener in gids


def route_problem(host: str, gids: Collection[Address]) -> Problem | None:
    """Would a connection to `host` start from a GID? This sends no packet."""
    if not parse(host):
        return None
    try:
        route = programs.objects("ip", "route", "get", host)[0]
    except programs.Missing:
        return None
    except programs.Failed as error:
        return Problem("no_route", f"There is no route to its server ({error}).",
                       "Add one through the adapter's interface.")
    if parse(route.get("prefsrc", "")) in gids:
        return None
    return Problem("no_route", "The route to its server leaves through "
                   f"{without_addresses(route['dev'])}, from an address that has no GID.",
                   f"If that is not the adapter's interface, change the route. {_WHY_NO_GID}")
