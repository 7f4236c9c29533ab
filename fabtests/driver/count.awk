# Count a job's log as "PASSED FAILED SKIPPED". A job that prints no TAP is one case.

function add(line) {
	print line >>FILENAME
}

function fail(why) {
	add("not ok - " name " " why)
	failed++
}

/^1\.\.[0-9]+/ { planned += substr($1, 4); has_plan = 1; next }
/^(not )?ok( |$)/ {
	if (toupper($0) ~ /# SKIP/)
		skipped++
	else if ($1 == "ok")
		passed++
	else
		failed++
	next
}
# A report counts even when it comes from a process whose exit status nobody reads.
/(ERROR|WARNING): [A-Za-z]+Sanitizer|: runtime error: / { sanitizer_spoke = 1 }
NF { last = $0 }

END {
	cases = passed + failed + skipped
	if (status && seconds >= limit) {
		fail("ran out of its " limit " s")
	} else if (status == 77 && !cases) {
		add("ok - " name " # SKIP " last)
		skipped++
	} else if (status && !failed) {
		fail("exited with status " status)
	} else if (has_plan && planned != cases) {
		fail("planned " planned " cases and ran " cases)
	} else if (!has_plan && !cases) {
		passed++
	}
	if (sanitizer_spoke && !failed)
		fail("has a sanitizer's report")
	print passed + 0, failed + 0, skipped + 0
}
