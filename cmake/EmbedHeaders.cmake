# cmake -DROOT=folder -DNAMES=a.h,b.h -DOUTPUT=file -P EmbedHeaders.cmake
# Writes the files, and their names, as C arrays.
string(REPLACE "," ";" NAMES "${NAMES}")
set(names "")
set(texts "")
foreach(name IN LISTS NAMES)
  file(READ ${ROOT}/${name} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND names "    \"${name}\",\n")
  string(APPEND texts "    \"${escaped}\",\n")
endforeach()
file(WRITE ${OUTPUT} "static const char *const header_names[] = {\n${names}};\n"
                     "static const char *const header_texts[] = {\n${texts}};\n")
