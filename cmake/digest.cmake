# Writes OUTPUT, a C file in which the string `planner_digest` is a hash of the files that match PATTERNS.
file(GLOB_RECURSE files ${PATTERNS})
set(hashes "")
foreach(file ${files})
  file(SHA256 ${file} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 digest "${hashes}")
file(WRITE ${OUTPUT} "const char planner_digest[] = \"${digest}\";\n")
