# Reads CTest's LastTest.log. Names each skipped case, and ends with the count of cases.
# C tests report as cmocka does, and Python tests through tests/conftest.py.
{ sub(/\r$/, "") }
/^[0-9]+\/[0-9]+ Test: / { program = $3; failed_before = failed; running = "" }

/\[ RUN      \] / { running = $NF; reason = "no reason given" }
/^skipping: / { reason = substr($0, 11) }
running && /\[       OK \] / { passed++; running = "" }
running && /\[  FAILED  \] / { failed++; running = "" }
running && /\[  SKIPPED \] / { skipped++; print "skipped: " program "::" running ": " reason; running = "" }

/^skipped: / { skipped++; print }
/^cases: [0-9]+ passed, [0-9]+ failed$/ { passed += $2; failed += $4 }

# A program that crashed, hung or never started counts as one failure.
/^(Test Failed\.$|Unable to find executable)/ && failed == failed_before { failed++ }
END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped }
