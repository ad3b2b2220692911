# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Messages and the cache, for the part of the lab that runs before Python exists.

say() {
	printf 'lab: %s\n' "$*" >&2
}

die() {
	say "$@"
	exit 2
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		command -v sudo >/dev/null || die "this step needs root, and sudo is not installed"
		sudo --preserve-env=http_proxy,https_proxy,no_proxy "$@"
	fi
}

# packages RECIPE: its package names, one a line, free of comments and of order.
packages() {
	sed 's/#.*//' "$LAB_DIR/recipes/$1.list" | tr -s ' \t' '\n' | sed '/^$/d' | LC_ALL=C sort -u
}

digest() {
	sha256sum | cut -c1-12
}

# cached PATH BUILDER [ARGUMENT...]: unless PATH exists, have "BUILDER PATH.part ..." make it.
# PATH appears by a rename, so it is whole or absent. The builder finds what an
# interrupted one left in PATH.part.
cached() {
	local path=$1 builder=$2

	[[ -e $path ]] && return
	mkdir -p "${path%/*}"
	# No subshell: it would carry on if this shell alone were killed.
	{
		if ! flock -n 9; then
			say "waiting for another process that is making $path"
			flock 9
		fi
		if [[ ! -e $path ]]; then
			"$builder" "$path.part" "${@:3}" >&2
			mv -T "$path.part" "$path"
		fi
	} 9>"$path.lock"
}

# logged PATH COMMAND...: add its output to the log of the cache's entry PATH, and print only the
# lines that announce a step. After a failure, print the end of the log.
logged() {
	local log=${1%.part}.log status=0 output filter

	shift
	# No pipeline: its subshell would carry on if this shell alone were killed.
	exec {output}> >(tee -a "$log" | sed -unE 's/^(lab|I): ([^/]*)$/lab:   \2/p' >&2)
	filter=$!
	"$@" >&"$output" 2>&1 || status=$?
	exec {output}>&-
	wait "$filter"
	if ((status)); then
		tail -n 25 "$log" >&2
		say "that step failed; all of its output is in $log"
	fi
	return "$status"
}

# contained COMMAND...: run it as root, such that no mount or process outlives it or us.
contained() {
	as_root setpriv --pdeathsig KILL unshare --mount --pid --fork --kill-child --mount-proc "$@"
}
