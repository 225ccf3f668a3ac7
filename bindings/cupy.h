// Reads CuPy's arrays where they lie. Its __dlpack__ costs more than the rest of a call.
#pragma once

#include "bindings.h"

namespace pk::python {

class CupyReader {
 public:
  /// From what polykern._cupy.layout returns.
  explicit CupyReader(nb::handle layout);

  /// False unless the array is contiguous, not in managed memory, and of a learnt dtype.
  bool read(nb::handle object, pk_array& array) const;
  /// Takes the meaning of an array's dtype, and the platform, from its DLPack description.
  void learn(nb::handle object, const pk_array& array);

 private:
  struct Known {
    nb::object dtype;
    DType meaning;
    int32_t memory;
  };

  const Known* find(nb::handle object) const;

  size_t axes_, dtype_, data_, pointer_;  ///< Offsets in bytes.
  nb::object pooled_type_, identity_, device_memory_;
  std::vector<Known> known_;
};

}  // namespace pk::python
