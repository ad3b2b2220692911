# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Builds the Debian roots that are the toolchain and the guests' file system.

SUITE=trixie
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
# Raise this when a change here or in finish-root must reach existing caches.
ROOT_FORMAT=1

base_root() {
	echo "$MANA_LAB_CACHE/root-$({ echo "$SUITE $ROOT_FORMAT"; packages base; } | digest)"
}

full_root() {
	echo "$(base_root)-full-$(packages full | digest)"
}

# The host's own Debian mirror. Ubuntu has none, and gets Debian's default.
mirror() {
	local uri=''

	# Other vendors borrow Debian's code names, but only its archive has a CODENAME-updates.
	if grep -qx ID=debian /etc/os-release; then
		# shellcheck disable=SC2016 # apt expands these, not the shell
		uri=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
			awk '$1 ~ /^[a-z]+-updates$/ && !found++ { print $2 }')
	fi
	# shellcheck disable=SC2016
	: "${uri:=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}"
	# Cloud images name a file that lists mirrors.
	if [[ $uri == mirror+file:* ]]; then
		uri=${uri#mirror+file:}
		uri=$(awk '/^[a-z]/ { print $1; exit }' "${uri%/}")
	fi
	echo "${MANA_LAB_MIRROR:-${uri:-http://deb.debian.org/debian}}"
}

install_host_packages() {
	local missing=()

	command -v apt-get >/dev/null || die "the lab needs a Debian or Ubuntu host"
	[[ $(dpkg --print-architecture) == amd64 ]] || die "the lab needs an x86-64 host"
	command -v mmdebstrap >/dev/null || missing+=(mmdebstrap)
	[[ -e $KEYRING ]] || missing+=(debian-archive-keyring)
	((${#missing[@]})) || return 0

	say "installing on this host: ${missing[*]}"
	logged "$MANA_LAB_CACHE/host" as_root apt-get update
	logged "$MANA_LAB_CACHE/host" as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install --yes --no-install-recommends "${missing[@]}"
}

# The tree becomes the user's, who is root inside the lab's user namespace.
hand_over() {
	((EUID == 0)) || as_root chown -hR "$(id -u):$(id -g)" "$1"
}

build_base_root() {
	local root=$1 debs=$MANA_LAB_CACHE/debs uri proxy='' options=()

	install_host_packages
	uri=$(mirror)
	eval "$(apt-config shell proxy Acquire::http::Proxy)"
	[[ -z $proxy ]] || options+=("--aptopt=Acquire::http::Proxy \"$proxy\"")

	say "building Debian $SUITE with backports in ${root%.part}"
	say "this happens once, takes a few minutes and downloads about 550 MB from $uri"
	say "packages: $(packages base | xargs)"
	say "the output of apt and dpkg goes to ${root%.part}.log"
	as_root rm -rf --one-file-system "$root"
	mkdir -p "$debs/partial"
	# Downloads land in $debs, which outlives an interrupted run.
	# shellcheck disable=SC2016 # mmdebstrap runs the hooks in a shell of their own
	logged "$root" contained env INITRD=No LAB_DEBS="$debs" LAB_DIR="$LAB_DIR" \
		mmdebstrap --mode=root --variant=apt --format=directory --verbose \
		--keyring="$KEYRING" "${options[@]}" \
		--aptopt='Acquire::Check-Valid-Until "true"' --aptopt='Acquire::Check-Date "true"' \
		--aptopt='Acquire::Retries "3"' \
		--dpkgopt=force-unsafe-io \
		--dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
		--skip=essential/unlink \
		--setup-hook='mkdir -p "$1/var/cache/apt/archives"' \
		--setup-hook='mount --bind "$LAB_DEBS" "$1/var/cache/apt/archives"' \
		--customize-hook="chroot \"\$1\" sh -s -- $(packages base | xargs) \
			<\"\$LAB_DIR/setup/finish-root\"" \
		--customize-hook='umount "$1/var/cache/apt/archives"' \
		"$SUITE" "$root" "deb $uri $SUITE main" "deb $uri $SUITE-backports main"
	as_root find "$root/dev" -mindepth 1 -delete
	as_root rm -rf "$debs"
	hand_over "$root"
}

build_full_root() {
	local root=$1 list

	mapfile -t list < <(packages full)
	say "adding to a copy of the lab root: ${list[*]}"
	say "the output of apt and dpkg goes to ${root%.part}.log"
	as_root rm -rf --one-file-system "$root"
	as_root cp -a --reflink=auto "$(base_root)" "$root"
	as_root chown -hR --from="$(id -u)" 0:0 "$root"
	# shellcheck disable=SC2016 # the inner shell expands these
	logged "$root" contained sh -ec '
		root=$1 suite=$2 script=$3
		shift 3
		mount --rbind /dev "$root/dev"
		mount -t proc proc "$root/proc"
		cp -L --remove-destination /etc/resolv.conf "$root/etc/"
		printf "#!/bin/sh\nexit 101\n" >"$root/usr/sbin/policy-rc.d"
		chmod +x "$root/usr/sbin/policy-rc.d"
		export DEBIAN_FRONTEND=noninteractive INITRD=No LC_ALL=C.UTF-8
		chroot "$root" apt-get update
		chroot "$root" apt-get install --yes --no-install-recommends "$@"
		chroot "$root" sh -s -- "$suite" <"$script"
		chroot "$root" apt-get clean' sh "$root" "$SUITE" "$LAB_DIR/setup/add-lts" "${list[@]}"
	hand_over "$root"
}
