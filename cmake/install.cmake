# What `make install` installs. The component "runtime" is enough to run; "development" is for building on Tenon.
install(TARGETS tenon RUNTIME COMPONENT runtime)
install(TARGETS tenon-helper RUNTIME DESTINATION libexec/tenon COMPONENT runtime)
install(
  TARGETS tenon_shared tenon_static
  EXPORT tenon
  RUNTIME COMPONENT runtime
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  ARCHIVE COMPONENT development)
install(DIRECTORY include/tenon TYPE INCLUDE COMPONENT development)
