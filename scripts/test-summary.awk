# Reads what `cargo test` prints. A failed test whose output matches `lacks` counts as left out, and its reason is
# the word before " is missing". Exits with 1 if any other test has failed, or if one of cargo's runs did not end.

function end_section() {
    if (name == "") return
    if (reason != "") {
        left_out++
        if (!wanted[reason]++) reasons = reasons (reasons == "" ? "" : ", ") reason
    } else {
        printf "FAILED: %s\n%s", name, section
        failures++
    }
    name = ""
}

/^ +(Running|Doc-tests) / {
    if (is_open) broken++
    is_open = 1
    print
    fflush()
}
/^---- .* stdout ----$/ { end_section(); name = $2; section = reason = ""; next }
/^failures:$/ { end_section() }
/^test result: / { end_section(); is_open = 0; passed += $4; failed += $6 }
name != "" {
    section = section $0 "\n"
    if (index($0, lacks)) {
        reason = match($0, /[^ \/]+ is missing/) ? substr($0, RSTART, RLENGTH - length(" is missing")) : "other tools"
    }
}

END {
    broken += is_open || !passed || failed != left_out + failures
    printf "\n%d passed, %d failed and %d were left out. The whole output is in %s.\n", passed, failures, left_out, log_file
    if (broken) print "Some tests did not run to their end."
    if (left_out) print "Those need: " reasons "."
    print others " were left out too."
    print "To run them all, use `scripts/test --all` as root on Debian 12, with micromamba."
    exit failures || broken
}
