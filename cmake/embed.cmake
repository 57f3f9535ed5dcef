# Writes OUTPUT, a C file in which each of the FILES, NAME.EXTENSION, is the string `skeleton_NAME`.
set(code "typedef int skeletons_are_generated;\n")
foreach(file ${FILES})
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND code "const char skeleton_${name}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${code}")
