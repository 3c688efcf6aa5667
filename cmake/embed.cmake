# Writes OUTPUT, a C file that defines src/cuda/runtime/sources.h's table from the list FILES.
# Each is named by its path from ROOT.
set(code "#include \"cuda/runtime/sources.h\"\n")
set(index 0)
foreach(path IN LISTS FILES)
  file(RELATIVE_PATH name "${ROOT}" "${path}")
  file(READ "${path}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND code "static const char text${index}[] = {${bytes}0};\n")
  string(APPEND names "\"${name}\",")
  string(APPEND texts "text${index},")
  math(EXPR index "${index} + 1")
endforeach()
string(SHA256 digest "${code}")
file(WRITE "${OUTPUT}" "${code}
const int pt_source_count = ${index};
const char *const pt_source_names[] = {${names}};
const char *const pt_source_texts[] = {${texts}};
const char pt_sources_digest[] = \"${digest}\";
")
