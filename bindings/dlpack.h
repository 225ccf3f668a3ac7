// The structs of DLPack 1.x that surround a tensor. pk_array is its DLTensor.
#pragma once

#include <polykern/abi.h>

namespace pk::python::dlpack {

struct Version {
  uint32_t major, minor;
};

/// DLManagedTensor, from before version 1.
struct Unversioned {
  static constexpr char capsule[] = "dltensor";

  pk_array tensor;
  void* context;
  void (*deleter)(Unversioned*);
};

/// DLManagedTensorVersioned.
struct Versioned {
  static constexpr char capsule[] = "dltensor_versioned";
  static constexpr uint64_t read_only = 1, copied = 2;

  Version version;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  pk_array tensor;
};

/// DLPackExchangeAPI. Its functions return 0, or -1 with a Python error set.
struct Exchange {
  static constexpr char capsule[] = "dlpack_exchange_api";

  Version version;
  const Exchange* older;
  void* owning_functions[3];
  int (*borrow)(void* object, pk_array* tensor);
  int (*current_stream)(int32_t memory, int32_t device, void** stream);
};

}  // namespace pk::python::dlpack
