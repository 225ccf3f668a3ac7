// The contract between the runtime and a slice. Plain C: the two may come from different compilers
// and releases. No exception crosses it. Within one version, only the runtime's own structs
// grow, at their ends.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PK_ABI_VERSION 1
#define PK_NOTE_OWNER "polykern"
#define PK_NOTE_SLICE 1
#define PK_NOTE_OP 2
#define PK_MAX_RANK 16

#ifdef __cplusplus
extern "C" {
#endif

typedef enum pk_status {
  PK_OK,
  PK_ARGUMENT_ERROR,
  PK_NO_CODE_ERROR,
  PK_LOAD_ERROR,
  PK_DRIVER_ERROR,
  PK_OP_ERROR,
} pk_status;

/// Laid out and numbered as DLPack's DLDataType.
typedef struct pk_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} pk_dtype;

/// Numbered as DLPack's DLDeviceType.
typedef enum pk_memory {
  PK_MEMORY_HOST = 1,
  PK_MEMORY_CUDA = 2,
  PK_MEMORY_CUDA_PINNED = 3,
  PK_MEMORY_HIP = 10,
  PK_MEMORY_HIP_PINNED = 11,
  PK_MEMORY_MANAGED = 13,
} pk_memory;

/// Laid out as DLPack's DLTensor. A slice always sees a byte_offset of 0.
typedef struct pk_array {
  void* data;
  int32_t memory;
  int32_t device;
  int32_t rank;
  pk_dtype dtype;
  const int64_t* shape;
  const int64_t* strides;  ///< In elements; null means contiguous.
  uint64_t byte_offset;
} pk_array;

/// The head of a handle's state, which its slice owns.
typedef struct pk_object {
  const char* type;
} pk_object;

typedef enum pk_kind {
  PK_NONE,
  PK_BOOL,
  PK_INT,
  PK_UINT,
  PK_FLOAT,
  PK_STR,
  PK_BYTES,
  PK_DTYPE,
  PK_ARRAY,
  PK_LIST,
  PK_HANDLE,
  PK_OTHER,  ///< Something no op takes; `text` describes it. It never reaches a slice.
} pk_kind;

typedef struct pk_text {
  const char* data;
  size_t size;
} pk_text;

typedef struct pk_list {
  struct pk_value* items;
  size_t size;
} pk_list;

/// An argument or a result. It borrows all that it points to.
typedef struct pk_value {
  int32_t kind;
  int32_t read_only;
  void* owner;  ///< The runtime's own record of a new array or a handle.
  union {
    int64_t i;
    uint64_t u;
    double f;
    pk_dtype dtype;
    pk_text text;
    pk_list list;
    pk_array array;
    pk_object* object;
  };
} pk_value;

typedef struct pk_device {
  int32_t index;
  int32_t units;  ///< SMs, CUs or processor cores.
  int32_t warp_size;
  int32_t driver;        ///< The driver's or HIP runtime's own version number.
  int64_t shared_bytes;  ///< Per block, with the opt-in.
  int64_t l2_bytes;
} pk_device;

/// A kernel as one driver context knows it.
typedef struct pk_function {
  struct pk_function* next;
  uint64_t context;
  void* handle;
  int64_t shared_bytes;  ///< The dynamic shared memory that it may use so far.
} pk_function;

typedef struct pk_kernel {
  const char* name;
  const void* entry;  ///< The host-side symbol, or null for a code object.
  const void* image;  ///< A cubin, an hsaco or PTX that holds `name`.
  int (*resolve)(const void* entry, void** function);  ///< CUDA only: asks the slice's runtime.
  pk_function* functions;                              ///< The runtime's cache.
} pk_kernel;

typedef struct pk_launch {
  int64_t grid[3];
  int64_t block[3];
  int64_t cluster[3];
  int64_t shared_bytes;
  int32_t cooperative;
  int32_t dependent;
} pk_launch;

typedef struct pk_variant {
  const char* name;
  const char* refusal;  ///< Null if the variant fits the arguments.
} pk_variant;

typedef struct pk_call {
  const struct pk_host* host;
  const pk_device* device;
  void* stream;
  const char* message;  ///< Why the last host function failed.
} pk_call;

/// What the runtime does for a slice.
typedef struct pk_host {
  size_t size;
  /// Checks and traces a launch, and starts it on a GPU. The cpu slice runs its own.
  pk_status (*launch)(pk_call*, pk_kernel*, const pk_launch*, void** params);
  pk_status (*resident_blocks)(pk_call*, pk_kernel*, const pk_launch*, int64_t* blocks);
  pk_status (*choose)(pk_call*, const pk_variant* variants, size_t count, size_t* chosen);
  /// Reads the dtype and shape of `array`, and fills in the rest.
  pk_status (*allocate)(pk_call*, pk_value* array, int scratch);
  pk_status (*result)(pk_call*, const pk_value*);
  void (*fail)(pk_call*, const char* message);
  /// Finds a symbol of a vendor's library, or returns null and sets `message`.
  void* (*bind)(const char* library, const char* symbol, const char** message);
} pk_host;

typedef struct pk_op {
  const char* name;
  void (*run)(const pk_value* arguments);  ///< May throw, so only `invoke` calls it.
  const struct pk_op* next;
} pk_op;

/// What a started slice offers.
typedef struct pk_exports {
  const pk_op* ops;
  const pk_op* release;  ///< Takes one handle, and drops the caller's share of it.
  pk_status (*invoke)(const pk_op*, pk_call*, const pk_value* arguments);
  const char* failure;  ///< Why the slice did not start.
} pk_exports;

/// A slice's one global symbol. It runs the constructors once, and returns a pk_status.
typedef int pk_slice_entry(const pk_host*, pk_exports*);

#ifdef __cplusplus
}
#endif
