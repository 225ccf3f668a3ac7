// Calls a handler as XLA's GPU runtime does, by way of jaxlib's own header.
#include <xla/ffi/api/c_api.h>

#include <cstring>
#include <string>

namespace {

std::string events;
bool out_of_memory;
alignas(256) char heap[256];

XLA_FFI_Api make_api() {
  XLA_FFI_Api api{};
  api.XLA_FFI_Error_Create = [](XLA_FFI_Error_Create_Args* args) {
    events += "error " + std::to_string(args->errc) + ' ' + args->message + '\n';
    return reinterpret_cast<XLA_FFI_Error*>(heap);
  };
  api.XLA_FFI_Error_Destroy = [](XLA_FFI_Error_Destroy_Args*) { events += "destroy\n"; };
  api.XLA_FFI_DeviceOrdinal_Get = [](XLA_FFI_DeviceOrdinal_Get_Args* args) -> XLA_FFI_Error* {
    args->device_ordinal = 1;
    return nullptr;
  };
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* args) -> XLA_FFI_Error* {
    args->stream = args->ctx;
    return nullptr;
  };
  api.XLA_FFI_DeviceMemory_Allocate = [](XLA_FFI_DeviceMemory_Allocate_Args* args) {
    events += "allocate " + std::to_string(args->size) + '\n';
    args->data = heap;
    return out_of_memory ? reinterpret_cast<XLA_FFI_Error*>(heap) : nullptr;
  };
  api.XLA_FFI_DeviceMemory_Free = [](XLA_FFI_DeviceMemory_Free_Args* args) -> XLA_FFI_Error* {
    events += (args->data == heap ? "free " : "wrongly free ") + std::to_string(args->size) + '\n';
    return nullptr;
  };
  return api;
}

}  // namespace

/// Calls "test::doubled" on device 1 with 4 floats. Returns a line for each request to XLA.
extern "C" const char* call(XLA_FFI_Handler* handler, void* stream, bool full) {
  float x[4], y[8];
  int64_t sizes[] = {4, 8};
  XLA_FFI_Buffer operand{sizeof operand, nullptr, XLA_FFI_DataType_F32, x, 1, &sizes[0]};
  XLA_FFI_Buffer result{sizeof result, nullptr, XLA_FFI_DataType_F32, y, 1, &sizes[1]};
  void *operands[] = {&operand}, *results[] = {&result};

  // Nothing written, no variant, and one argument: the first operand.
  int64_t words[] = {0, 0, 0, 1, 8, 0};
  XLA_FFI_Array arguments{XLA_FFI_DataType_S64, std::size(words), words};
  XLA_FFI_ByteSpan op{"test::doubled", std::strlen("test::doubled")};
  XLA_FFI_AttrType kinds[] = {XLA_FFI_AttrType_ARRAY, XLA_FFI_AttrType_STRING};
  void* attributes[] = {&arguments, &op};

  const XLA_FFI_Api api = make_api();
  XLA_FFI_CallFrame frame{};
  frame.api = &api;
  frame.ctx = static_cast<XLA_FFI_ExecutionContext*>(stream);
  frame.stage = XLA_FFI_ExecutionStage_EXECUTE;
  frame.args = {sizeof frame.args, nullptr, 1, nullptr, operands};
  frame.rets = {sizeof frame.rets, nullptr, 1, nullptr, results};
  frame.attrs = {sizeof frame.attrs, nullptr, 2, kinds, nullptr, attributes};
  events.clear();
  out_of_memory = full;
  handler(&frame);
  return events.c_str();
}
