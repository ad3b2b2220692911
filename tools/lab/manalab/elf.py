# SPDX-License-Identifier: GPL-2.0
"""Reading what Debian's kernel packages hold: compressed images, and tables of exports."""

import lzma
import struct
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from .errors import LabError


def decompress(data: bytes) -> bytes:
    """A module or an image, which may also be stored as it is."""
    if data.startswith(b"\x7fELF"):
        return data
    if data.startswith(b"\xfd7zXZ"):
        return lzma.LZMADecompressor().decompress(data)
    if data.startswith(b"\x28\xb5\x2f\xfd"):
        return subprocess.run(["zstd", "-dc"], input=data, stdout=subprocess.PIPE,
                              check=True).stdout
    raise LabError("the kernel package uses a compression other than xz or zstd")


def kernel_image(vmlinuz: bytes) -> bytes:
    """The image inside, which QEMU enters with nothing to decompress: on x86, through PVH."""
    if vmlinuz[56:60] == b"ARMd":
        return vmlinuz
    if vmlinuz[4:8] == b"zimg":  # arm64's self-extracting EFI program
        offset, length = struct.unpack_from("<II", vmlinuz, 8)
        return decompress(vmlinuz[offset:offset + length])
    start = (vmlinuz[0x1f1] + 1) * 512
    offset, length = struct.unpack_from("<II", vmlinuz, 0x248)
    # Kbuild appends the decompressed size to the stream.
    return decompress(vmlinuz[start + offset:start + offset + length - 4])


class _Section(NamedTuple):
    address: int
    offset: int
    size: int


def _string(data: bytes, at: int) -> str:
    return data[at:data.index(b"\0", at)].decode()


def _sections(data: bytes) -> dict[str, _Section]:
    table, = struct.unpack_from("<Q", data, 0x28)
    count, names = struct.unpack_from("<HH", data, 0x3c)
    rows = [struct.unpack_from("<I12xQQQ", data, table + 64 * n) for n in range(count)]
    return {_string(data, rows[names][2] + name): _Section(*place) for name, *place in rows}


def _targets(data: bytes, sections: dict[str, _Section], name: str) -> dict[int, int]:
    """Where in __ksymtab_strings each 32-bit relative pointer of a section points."""
    table = sections[name]
    if rela := sections.get(f".rela{name}"):  # a module, whose pointers are not filled in yet
        symbols = sections[".symtab"].offset
        return {place: struct.unpack_from("<Q", data, symbols + 24 * (info >> 32) + 8)[0] + addend
                for place, info, addend
                in struct.iter_unpack("<QQq", data[rela.offset:rela.offset + rela.size])}
    deltas = struct.unpack_from(f"<{table.size // 4}i", data, table.offset)
    return {4 * n: table.address + 4 * n + delta - sections["__ksymtab_strings"].address
            for n, delta in enumerate(deltas) if delta}


def symvers(data: bytes, owner: str) -> Iterator[str]:
    """The lines of Module.symvers for vmlinux or a module, of Linux 5.19 to 7.0.

    An export is three relative pointers: to the symbol, to its name and to its namespace.
    """
    sections = _sections(data)
    for suffix in ("", "_gpl"):
        if table := sections.get(f"__ksymtab{suffix}"):
            strings = sections["__ksymtab_strings"].offset
            targets = _targets(data, sections, f"__ksymtab{suffix}")
            crcs = (0,) * (table.size // 12)
            # Debian's 6.18 is built without CONFIG_MODVERSIONS.
            if versions := sections.get(f"__kcrctab{suffix}"):
                crcs = struct.unpack_from(f"<{len(crcs)}I", data, versions.offset)
            for n, crc in enumerate(crcs):
                name, space = (_string(data, strings + targets[at]) if at in targets else ""
                               for at in (12 * n + 4, 12 * n + 8))
                yield f"0x{crc:08x}\t{name}\t{owner}\tEXPORT_SYMBOL{suffix.upper()}\t{space}\n"
