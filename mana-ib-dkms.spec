# SPDX-License-Identifier: GPL-2.0
# "make rpm" fills in the version. One package serves RHEL, Azure Linux and SLES.

# A payload that every rpm can read
%global _binary_payload w9.gzdio
%global source_dir /usr/src/mana-ib-%{version}
%global hook %{source_dir}/scripts/dkms-hook

Name:           mana-ib-dkms
Version:        @VERSION@
Release:        1
Summary:        RDMA driver for the Microsoft Azure Network Adapter (DKMS)
License:        GPL-2.0-only
Source0:        mana-ib-%{version}.tar.gz
BuildArch:      noarch
BuildRequires:  make, python3
Requires:       dkms, gcc, kmod, make, python3
Requires(preun): dkms
Recommends:     kernel-modules, rdma-core
Suggests:       iscsi-initiator-utils, nfs-utils, nvme-cli, targetcli

%description
This mana_ib module replaces the kernel's own. It lets the kernel itself use
the adapter, for NFS over RDMA, iSER and NVMe-oF. DKMS builds it for each kernel
whose headers are installed and whose mana.ko supports RDMA.

The package also has mana-ib-check, which tells whether RDMA storage will work
on this machine, and the source of the module which that command loads.

The driver has run on a model of the adapter, and never on Azure hardware.

%prep
%setup -q -n mana-ib-%{version}

%install
DESTDIR=%{buildroot} sh scripts/install-files package

%post
%{hook} save

# In an upgrade the old package's preun runs after the new one's post, and the two
# may have the same version. Only posttrans comes later.
%posttrans
%{source_dir}/scripts/retire-units
%{hook} resume

%preun
[ "$1" != 0 ] || systemctl disable --now mana-ib-metrics.timer 2>/dev/null || :
%{hook} remove
[ "$1" != 0 ] || %{hook} forget

# Whichever of a kernel and its headers comes last. The distributions differ in
# the names of those packages, and in whether they run /etc/kernel.
%filetriggerin -- /lib/modules /usr/lib/modules /usr/src/kernels /usr/src/linux
cat >/dev/null
%{hook} build

%files
%license COPYING
%doc README.md CHANGELOG.md Documentation/*.rst Documentation/*.yaml
%{source_dir}
/usr/lib/systemd/system/mana-ib-metrics.*
/usr/share/mana-ib
/etc/kernel/*.d/dkms-mana-ib
/usr/bin/mana-ib-check
/usr/bin/mana-ib-reload
/usr/include/mana-ib
/usr/lib/modprobe.d/zz-mana-ib.conf
/usr/share/man/man8/mana-ib-check.8*
/usr/share/man/man8/mana-ib-reload.8*
