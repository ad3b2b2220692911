#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# run.sh DIR SECONDS [TARGET]: runs the fuzzers built in DIR, one after another.
set -eu

out=$1
seconds=$2
targets="frame wqe command"
passed=0
failed=0

# To libFuzzer, 0 means for ever.
case $seconds in
'' | 0* | *[!0-9]* | ????????*)
	echo "SECONDS_EACH must be a whole number from 1 to 9999999" >&2
	exit 2
	;;
esac
case ${3:-} in
'') ;;
frame | wqe | command) targets=$3 ;;
*)
	echo "FUZZER must be one of: $targets" >&2
	exit 2
	;;
esac

export UBSAN_OPTIONS=print_stacktrace=1

for target in $targets; do
	corpus=$out/corpus/$target
	log=$out/$target.log
	mkdir -p "$corpus" "$out/failures"
	if "$out/fuzz-$target" --seeds="$corpus" >"$log" 2>&1 &&
		"$out/fuzz-$target" -max_total_time="$seconds" -max_len=8192 -timeout=60 \
			-print_final_stats=1 -artifact_prefix="$out/failures/$target-" \
			"$corpus" >>"$log" 2>&1; then
		passed=$((passed + 1))
		echo "PASS $target: $(grep '^Done ' "$log")"
	else
		failed=$((failed + 1))
		grep -v '^#[0-9]' "$log" | tail -n 80
		echo "FAIL $target: see $log"
	fi
done

echo "$passed passed, $failed failed, 0 skipped"
[ "$failed" -eq 0 ]
