// Compiles only if bindings/xla_abi.h agrees with jaxlib's header.
#include <xla/ffi/api/c_api.h>

#include "xla_abi.h"

using namespace pk::xla;

#define SAME(Ours, ours, Theirs, theirs)                            \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(Ours{}.ours) == sizeof(Theirs{}.theirs))

SAME(Extension, size, XLA_FFI_Metadata_Extension, extension_base.struct_size);
SAME(Extension, type, XLA_FFI_Metadata_Extension, extension_base.type);
SAME(Extension, next, XLA_FFI_Metadata_Extension, extension_base.next);
SAME(MetadataRequest, metadata, XLA_FFI_Metadata_Extension, metadata);
SAME(Metadata, version.size, XLA_FFI_Metadata, api_version.struct_size);
SAME(Metadata, major, XLA_FFI_Metadata, api_version.major_version);
SAME(Metadata, minor, XLA_FFI_Metadata, api_version.minor_version);
SAME(Metadata, traits, XLA_FFI_Metadata, traits);
SAME(Buffer, dtype, XLA_FFI_Buffer, dtype);
SAME(Buffer, data, XLA_FFI_Buffer, data);
SAME(Buffer, rank, XLA_FFI_Buffer, rank);
SAME(Buffer, shape, XLA_FFI_Buffer, dims);
SAME(Text, data, XLA_FFI_ByteSpan, ptr);
SAME(Text, size, XLA_FFI_ByteSpan, len);
SAME(Numbers, dtype, XLA_FFI_Array, dtype);
SAME(Numbers, count, XLA_FFI_Array, size);
SAME(Numbers, data, XLA_FFI_Array, data);
SAME(NewError, message, XLA_FFI_Error_Create_Args, message);
SAME(NewError, code, XLA_FFI_Error_Create_Args, errc);
SAME(DropError, error, XLA_FFI_Error_Destroy_Args, error);
SAME(Query<void*>, context, XLA_FFI_Stream_Get_Args, ctx);
SAME(Query<void*>, answer, XLA_FFI_Stream_Get_Args, stream);
SAME(Query<int32_t>, context, XLA_FFI_DeviceOrdinal_Get_Args, ctx);
SAME(Query<int32_t>, answer, XLA_FFI_DeviceOrdinal_Get_Args, device_ordinal);
SAME(Allocate, context, XLA_FFI_DeviceMemory_Allocate_Args, ctx);
SAME(Allocate, bytes, XLA_FFI_DeviceMemory_Allocate_Args, size);
SAME(Allocate, alignment, XLA_FFI_DeviceMemory_Allocate_Args, alignment);
SAME(Allocate, data, XLA_FFI_DeviceMemory_Allocate_Args, data);
SAME(Free, context, XLA_FFI_DeviceMemory_Free_Args, ctx);
SAME(Free, bytes, XLA_FFI_DeviceMemory_Free_Args, size);
SAME(Free, data, XLA_FFI_DeviceMemory_Free_Args, data);
SAME(Api, new_error, XLA_FFI_Api, XLA_FFI_Error_Create);
SAME(Api, drop_error, XLA_FFI_Api, XLA_FFI_Error_Destroy);
SAME(Api, stream, XLA_FFI_Api, XLA_FFI_Stream_Get);
SAME(Api, allocate, XLA_FFI_Api, XLA_FFI_DeviceMemory_Allocate);
SAME(Api, free, XLA_FFI_Api, XLA_FFI_DeviceMemory_Free);
SAME(Api, device_index, XLA_FFI_Api, XLA_FFI_DeviceOrdinal_Get);
SAME(Frame, head.extension, XLA_FFI_CallFrame, extension_start);
SAME(Frame, api, XLA_FFI_CallFrame, api);
SAME(Frame, context, XLA_FFI_CallFrame, ctx);
SAME(Frame, operands.count, XLA_FFI_CallFrame, args.size);
SAME(Frame, operands.items, XLA_FFI_CallFrame, args.args);
SAME(Frame, results.count, XLA_FFI_CallFrame, rets.size);
SAME(Frame, results.items, XLA_FFI_CallFrame, rets.rets);
SAME(Frame, attributes.count, XLA_FFI_CallFrame, attrs.size);
SAME(Frame, attributes.kinds, XLA_FFI_CallFrame, attrs.types);
SAME(Frame, attributes.items, XLA_FFI_CallFrame, attrs.attrs);

// XLA refuses a request that is shorter than its own struct.
static_assert(sizeof(NewError) >= XLA_FFI_Error_Create_Args_STRUCT_SIZE);
static_assert(sizeof(DropError) >= XLA_FFI_Error_Destroy_Args_STRUCT_SIZE);
static_assert(sizeof(Query<void*>) >= XLA_FFI_Stream_Get_Args_STRUCT_SIZE);
static_assert(sizeof(Query<int32_t>) >= XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE);
static_assert(sizeof(Allocate) >= XLA_FFI_DeviceMemory_Allocate_Args_STRUCT_SIZE);
static_assert(sizeof(Free) >= XLA_FFI_DeviceMemory_Free_Args_STRUCT_SIZE);

static_assert(api_major == XLA_FFI_API_MAJOR && api_minor <= XLA_FFI_API_MINOR);
static_assert(invalid_argument == XLA_FFI_Error_Code_INVALID_ARGUMENT);
static_assert(failed_precondition == XLA_FFI_Error_Code_FAILED_PRECONDITION);
static_assert(internal == XLA_FFI_Error_Code_INTERNAL);
static_assert(array_attribute == XLA_FFI_AttrType_ARRAY);
static_assert(text_attribute == XLA_FFI_AttrType_STRING);
static_assert(metadata_extension == XLA_FFI_Extension_Metadata);

static_assert(dtype_name(XLA_FFI_DataType_PRED) == "bool");
static_assert(dtype_name(XLA_FFI_DataType_BF16) == "bfloat16");
static_assert(dtype_name(XLA_FFI_DataType_C64) == "complex64");
static_assert(dtype_name(XLA_FFI_DataType_C128) == "complex128");
static_assert(dtype_name(XLA_FFI_DataType_S8) == "int8");
static_assert(dtype_name(XLA_FFI_DataType_U8) == "uint8");
static_assert(dtype_name(XLA_FFI_DataType_S16) == "int16");
static_assert(dtype_name(XLA_FFI_DataType_U16) == "uint16");
static_assert(dtype_name(XLA_FFI_DataType_S32) == "int32");
static_assert(dtype_name(XLA_FFI_DataType_U32) == "uint32");
static_assert(dtype_name(XLA_FFI_DataType_S64) == "int64");
static_assert(dtype_name(XLA_FFI_DataType_U64) == "uint64");
static_assert(dtype_name(XLA_FFI_DataType_F16) == "float16");
static_assert(dtype_name(XLA_FFI_DataType_F32) == "float32");
static_assert(dtype_name(XLA_FFI_DataType_F64) == "float64");
static_assert(dtype_name(XLA_FFI_DataType_F8E5M2) == "float8_e5m2");
static_assert(dtype_name(XLA_FFI_DataType_F8E4M3FN) == "float8_e4m3fn");
static_assert(dtype_name(XLA_FFI_DataType_F8E5M2FNUZ) == "float8_e5m2fnuz");
static_assert(dtype_name(XLA_FFI_DataType_F8E4M3FNUZ) == "float8_e4m3fnuz");
static_assert(dtype_name(XLA_FFI_DataType_F8E8M0FNU) == "float8_e8m0fnu");
