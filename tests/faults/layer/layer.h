/* A loader layer that makes a healthy driver faulty. The environment sets it up:
 *
 *   FAULT        the kinds of fault, separated by commas
 *   FAULT_MATCH  text that a kernel's source must hold for the fault to strike it; by default all are struck
 *   FAULT_N      the fault's number: a limit, or which call it strikes
 *   FAULT_LOG    a file that receives a line with the kind's name when the fault shows
 */
#ifndef TENON_TESTS_FAULTS_LAYER_H
#define TENON_TESTS_FAULTS_LAYER_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_layer.h>
#include <stdbool.h>

/* The real driver. */
extern const cl_icd_dispatch *driver;

bool fault_is(const char *kind);
/* Whether this is the fault and `condition` holds, in which case it is logged. */
bool fault_strikes(const char *kind, bool condition);
size_t fault_number(void);
void fault_log(const char *line);
_Noreturn void hang(void);

/* The source of a kernel's program, even if that came from a binary. */
const char *source_of_kernel(cl_kernel kernel);
bool source_matches(const char *source);

/* Each puts its functions in the table. */
void install_device_faults(cl_icd_dispatch *table);
void install_program_faults(cl_icd_dispatch *table);
void install_queue_faults(cl_icd_dispatch *table);

#endif
