/* The command table. The includer defines COMMAND, for `tenon NAME`, and PROGRAM, for a link to tenon called NAME. */
/* clang-format off */
COMMAND("run", command_run, "Compute a model's outputs for inputs in .npy files")
COMMAND("export", command_export, "Write a model as ONNX")
COMMAND("caffe", command_caffe, "Run Caffe's train, test or time")
COMMAND("devices", command_devices, "List the devices")
COMMAND("doctor", command_doctor, "Check the OpenCL drivers and devices, and say what to do about faults")
COMMAND("train", command_train, "Train a net on a data set")
COMMAND("eval", command_eval, "Score a model on a data set")
COMMAND("predict", command_predict, "Predict for images, folders, tables or arrays")
COMMAND("summary", command_summary, "List a net's layers, shapes, parameters and operations")
COMMAND("bench", command_bench, "Time a net's training step, or its inference")
COMMAND("tune", command_tune, "Search for faster kernels for a net on this device")
COMMAND("kernels", command_kernels, "Write a net's OpenCL kernels, for this device or for another card")
COMMAND("help", command_help, "Show this list, or a command's options and examples")
PROGRAM("deepcl_train", command_deepcl_train, "Train a netdef, as DeepCL does")
PROGRAM("deepcl_predict", command_deepcl_predict, "Apply a DeepCL weights file to images")
/* clang-format on */
