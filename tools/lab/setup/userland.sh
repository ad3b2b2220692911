# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Builds small Debian systems that guests can boot in place of the lab root.

declare -A USERLANDS=([debian-12]=bookworm [debian-13]=trixie)

build_userland() {
	local root=$1 suite=$2 uri proxy='' options=()

	[[ -z ${MANA_LAB_ROOT:-} ]] || die "run \"tools/lab/lab userland\" first, outside the lab"
	install_host_packages
	uri=$(mirror)
	eval "$(apt-config shell proxy Acquire::http::Proxy)"
	[[ -z $proxy ]] || options+=("--aptopt=Acquire::http::Proxy \"$proxy\"")

	say "building Debian $suite in ${root%.part}, once"
	as_root rm -rf --one-file-system "$root"
	# shellcheck disable=SC2016 # mmdebstrap runs the hook in a shell of its own
	logged "$root" contained mmdebstrap --mode=root --variant=apt --format=directory --verbose \
		--keyring="$KEYRING" "${options[@]}" --include="$(packages userland | xargs)" \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' \
		--customize-hook='mkdir -p "$1/usr/lib/modules"' \
		"$suite" "$root" "deb $uri $suite main"
	as_root find "$root/dev" -mindepth 1 -delete
	hand_over "$root"
}

# userland NAME: prints its path.
userland() {
	local path

	[[ -n ${USERLANDS[$1]:-} ]] || die "there is no userland \"$1\"; choose from ${!USERLANDS[*]}"
	path=$MANA_LAB_CACHE/userland-$1-$(packages userland | digest)
	cached "$path" build_userland "${USERLANDS[$1]}"
	echo "$path"
}
