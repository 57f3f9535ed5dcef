/* The command table. The includer defines COMMAND, for `tenon NAME`, and PROGRAM, for a link to tenon called NAME. */
/* clang-format off */
COMMAND("devices", command_devices, "List the devices")
COMMAND("doctor", command_doctor, "Check the OpenCL drivers and devices, and say what to do about faults")
COMMAND("help", command_help, "Show this list, or a command's options and examples")
/* clang-format on */
