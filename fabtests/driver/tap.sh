# shellcheck shell=bash
# TAP for tests written in bash. Source it, define a function test_NAME for each case, and end with
# tap_main "$@". A case runs under `set -e` in a subshell, in an empty folder.

# End the case as skipped.
skip() {
	echo "$*"
	exit 77
}

# End the case as failed.
fail() {
	echo "$*"
	exit 1
}

# expect_status STATUS COMMAND...: run it, with its output in the files "out" and "err".
expect_status() {
	local status=0

	"${@:2}" >out 2>err || status=$?
	((status == $1)) || fail "status $status, not $1, from: ${*:2}"$'\n'"$(tail -n 40 out err)"
}

# expect_match FILE EXTENDED_REGEX
expect_match() {
	grep -aqE -- "$2" "$1" || fail "no '$2' in $1:"$'\n'"$(tail -n 40 "$1")"
}

# expect_refusal STATUS EXTENDED_REGEX COMMAND...: it fails with exactly one line.
expect_refusal() {
	expect_status "$1" "${@:3}"
	expect_match err "$2"
	[[ $(wc -l <err) == 1 ]] || fail "more than one line: $(<err)"
}

# wait_until COMMAND...: try it for up to five minutes.
wait_until() {
	local deadline=$((SECONDS + 300))

	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*"
		sleep 0.2
	done
}

# Run the cases that the arguments name, or all of them.
tap_main() {
	local names=("$@") name number=0 failed=0 dir

	(($#)) || mapfile -t names < <(compgen -A function test_ | cut -c6-)
	echo "1..${#names[@]}"
	set +e
	for name in "${names[@]}"; do
		number=$((number + 1))
		dir=$(mktemp -d)
		mkdir "$dir/case"
		(
			set -eE
			trap 'echo "line $LINENO: $BASH_COMMAND failed"' ERR
			cd "$dir/case"
			"test_$name"
		) &>"$dir/log"
		case $? in
		0) echo "ok $number - $name" ;;
		77) echo "ok $number - $name # SKIP $(tail -n 1 "$dir/log")" ;;
		*)
			sed 's/^/# /' "$dir/log"
			echo "not ok $number - $name"
			failed=1
			;;
		esac
		rm -rf "$dir"
	done
	return "$failed"
}
