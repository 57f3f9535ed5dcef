#include "opencl/api.h"

#include "base/integer.h"
#include "base/os.h"

#include <string.h>

static const char *const loader_names[] = {
#if defined(_WIN32)
    "OpenCL.dll",
#elif defined(__APPLE__)
    "/System/Library/Frameworks/OpenCL.framework/OpenCL",
    "libOpenCL.dylib",
#else
    "libOpenCL.so.1",
    "libOpenCL.so",
#endif
};

static void *find_loader(const char *chosen) {
    if (chosen)
        return os_load_library(chosen);
    /* A caller's queue belongs to the library that the caller linked, and Oclgrind works by preloading one. */
    void *library = os_load_library(NULL);
    if (library && os_library_function(library, "clGetPlatformIDs"))
        return library;
    library = NULL;
    for (int i = 0; !library && i < COUNT_OF(loader_names); i++)
        library = os_load_library(loader_names[i]);
    return library;
}

static tn_status check_complete(const ClApi *api, const char *library, Error *error) {
    const char *missing = NULL;
/* Mapping only makes downloads faster. */
#define CHECK(slot, Result, name, parameters)                                                                          \
    missing = api->name || strstr(#name, "Map") || strstr(#name, "Unmap") ? missing : "cl" #name;
    CL_FUNCTIONS(CHECK)
#undef CHECK
    return missing ? error_set(error, TN_ERROR_DEVICE, "%s lacks %s", library, missing) : TN_OK;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the parameters are parts of types
tn_status cl_load_loader(ClApi *api, Error *error) {
    const char *chosen = os_environment("TENON_OPENCL_LIBRARY");
    void *library = find_loader(chosen);
    if (!library)
        return error_set(error, TN_ERROR_DEVICE, "the OpenCL library %s is missing", chosen ? chosen : loader_names[0]);
#define FIND(slot, Result, name, parameters)                                                                           \
    api->name = (Result(CL_CALL *) parameters)os_library_function(library, "cl" #name);
    CL_FUNCTIONS(FIND)
#undef FIND
    api->is_direct = false;
    return check_complete(api, "the OpenCL library", error);
}

tn_status cl_load_driver(const char *library, ClApi *api, Error *error) {
    typedef int32_t(CL_CALL * List)(uint32_t, ClPlatform **, uint32_t *);
    typedef List(CL_CALL * Lookup)(const char *);
    void *driver = os_load_library(library);
    Lookup lookup = driver ? (Lookup)os_library_function(driver, "clGetExtensionFunctionAddress") : NULL;
    List list = lookup ? lookup("clIcdGetPlatformIDsKHR") : NULL;
    ClPlatform *platform = NULL;
    if (!list || list(1, &platform, NULL) != 0 || !platform)
        return error_set(error, TN_ERROR_DEVICE, driver ? "%s has no platform" : "%s can't be loaded", library);
    const AnyFunction *table = *(const AnyFunction **)platform;
#define FIND(slot, Result, name, parameters) api->name = (Result(CL_CALL *) parameters)table[slot];
    CL_FUNCTIONS(FIND)
#undef FIND
    api->GetPlatformIDs = list;
    api->is_direct = true;
    return check_complete(api, library, error);
}
// NOLINTEND(bugprone-macro-parentheses)

static const char *code_name(int32_t code) {
    switch (code) {
    case -2: return "device not available";
    case -3: return "compiler not available";
    case -4: return "device memory allocation failed";
    case -5: return "out of resources";
    case -6: return "out of host memory";
    case -11: return "build failure";
    case -14: return "an earlier command failed";
    case -30: return "invalid value";
    case -33: return "invalid device";
    case -34: return "invalid context";
    case -36: return "invalid command queue";
    case -38: return "invalid memory object";
    case -42: return "invalid binary";
    case -43: return "invalid build options";
    case -45: return "invalid program executable";
    case -46: return "invalid kernel name";
    case -48: return "invalid kernel";
    case -49: return "invalid argument index";
    case -52: return "invalid kernel arguments";
    case -54: return "invalid work-group size";
    case -55: return "invalid work-item size";
    case -59: return "invalid operation";
    case -61: return "invalid buffer size";
    case -63: return "invalid global work size";
    default: return "error";
    }
}

tn_status cl_check(int32_t code, const char *call, Error *error) {
    if (code == 0)
        return TN_OK;
    bool lacks_memory = code == -4 || code == -6 || code == -61;
    return error_set(error, lacks_memory ? TN_ERROR_MEMORY : TN_ERROR_DEVICE, "%s failed: %s (%d)", call,
                     code_name(code), (int)code);
}

tn_status cl_check_made(const void *object, int32_t code, const char *call, Error *error) {
    if (code == 0 && !object)
        return error_set(error, TN_ERROR_DEVICE, "%s gave nothing, and no error", call);
    return cl_check(code, call, error);
}
