#cloud-config
# SPDX-License-Identifier: GPL-2.0
# For Debian and Ubuntu: installs the driver, and mounts NFS over RDMA at /mnt/share.
package_update: true
packages: [curl, nfs-common]
runcmd:
  - |
    # Where you keep what "make binary-deb" built, its version, and the NFS export
    url='https://packages.example.com/mana-ib'
    version='X.Y.Z'
    share='192.0.2.2:/srv/share'

    set -eu
    cd "$(mktemp -d)"
    modules=mana-ib-modules-$(uname -r)_${version}_$(dpkg --print-architecture).deb
    curl -fsS --retry 10 -O "$url/$modules" -O "$url/mana-ib-tools_${version}_all.deb"
    DEBIAN_FRONTEND=noninteractive apt-get -y -o DPkg::Lock::Timeout=600 install ./*.deb
    mana-ib-reload

    options=vers=4.2,proto=rdma,port=20049,x-systemd.automount,nofail
    findmnt --fstab /mnt/share || echo "$share /mnt/share nfs $options" >>/etc/fstab
    mkdir -p /etc/systemd/system/mnt-share.mount.d
    printf '[Unit]\nStartLimitIntervalSec=0\n' >/etc/systemd/system/mnt-share.mount.d/mana-ib.conf
    systemctl daemon-reload
    systemctl start mnt-share.automount
