// Stands in for whichever of NVTX, ROCTX and cuBLAS its file is named after.
#include "record.h"

extern "C" {

int nvtxRangePushA(const char* name) { return Record(__func__, "range").text("name", name), 0; }
int nvtxRangePop() { return Record(__func__, "range"), 0; }
int roctxRangePushA(const char* name) { return Record(__func__, "range").text("name", name), 0; }
int roctxRangePop() { return Record(__func__, "range"), 0; }
size_t cublasGetCudartVersion() { return Record(__func__, "vendor"), 42; }

}  // extern "C"
