// A slice as version 1 of the format has it, made without polykern's build. Users keep such slices,
// so a change that this file has to follow needs a new ABI version, beside this one.
#include <polykern/abi.h>

#include <algorithm>
#include <initializer_list>

namespace {

constexpr bool are(std::initializer_list<size_t> found, std::initializer_list<size_t> released) {
  return std::ranges::equal(found, released);
}

#define AT(member) offsetof(T, member)
#define LAYOUT(type, ...)            \
  namespace type##_layout {          \
    using T = type;                  \
    static_assert(are(__VA_ARGS__)); \
  }

// The size counts too where a struct is an array's element, or lies inside another.
LAYOUT(pk_dtype, {AT(code), AT(bits), AT(lanes), sizeof(T)}, {0, 1, 2, 4})
LAYOUT(pk_array,
       {AT(data), AT(memory), AT(device), AT(rank), AT(dtype), AT(shape), AT(strides), sizeof(T)},
       {0, 8, 12, 16, 20, 24, 32, 48})
LAYOUT(pk_object, {AT(type), sizeof(T)}, {0, 8})
LAYOUT(pk_value,
       {AT(kind), AT(read_only), AT(owner), AT(array), AT(text.size), AT(list.size), sizeof(T)},
       {0, 4, 8, 16, 24, 24, 64})
LAYOUT(pk_device, {AT(index), AT(units), AT(warp_size), AT(driver), AT(shared_bytes), AT(l2_bytes)},
       {0, 4, 8, 12, 16, 24})
LAYOUT(pk_variant, {AT(name), AT(refusal), sizeof(T)}, {0, 8, 16})
LAYOUT(pk_call, {AT(host), AT(device), AT(stream), AT(message)}, {0, 8, 16, 24})
LAYOUT(pk_host,
       {AT(launch), AT(resident_blocks), AT(choose), AT(allocate), AT(result), AT(fail), AT(bind)},
       {8, 16, 24, 32, 40, 48, 56})
// And where the slice owns the struct, as the runtime must not read past its end.
LAYOUT(pk_kernel, {AT(name), AT(entry), AT(image), AT(resolve), AT(functions), sizeof(T)},
       {0, 8, 16, 24, 32, 40})
LAYOUT(pk_launch,
       {AT(grid), AT(block), AT(cluster), AT(shared_bytes), AT(cooperative), AT(dependent),
        sizeof(T)},
       {0, 24, 48, 72, 80, 84, 88})
LAYOUT(pk_op, {AT(name), AT(run), AT(next), sizeof(T)}, {0, 8, 16, 24})
LAYOUT(pk_exports, {AT(ops), AT(release), AT(invoke), AT(failure)}, {0, 8, 16, 24})

static_assert(are({PK_OK, PK_ARGUMENT_ERROR, PK_NO_CODE_ERROR, PK_LOAD_ERROR, PK_DRIVER_ERROR,
                   PK_OP_ERROR},
                  {0, 1, 2, 3, 4, 5}));
static_assert(are({PK_NONE, PK_BOOL, PK_INT, PK_UINT, PK_FLOAT, PK_STR, PK_BYTES, PK_DTYPE,
                   PK_ARRAY, PK_LIST, PK_HANDLE},
                  {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}));

asm(R"(
  .macro note type, text
    .long 9, 2f - 1f, \type
    .asciz "polykern"
    .balign 4
    1: .ascii "\text"
    2: .balign 4
  .endm
  .pushsection .note.polykern, "a", %note
  .balign 4
  note 1, "abi=1\nlibrary=old\ntarget=cpu\nentry=pk_slice_old_cpu\ntoolchain=g++\ndriver=0\nop_bytes=124\n"
  note 2, "target=cpu\nsignature=scaled(x: In[float32, 1], a: float32 = 2) -> New[float32, 1]\ndoc=Multiplies.\n"
  .popsection
)");

pk_status invoke(const pk_op*, pk_call* call, const pk_value* arguments) {
  const pk_array& x = arguments[0].array;
  if (x.shape[0] == 0) {
    call->host->fail(call, "nothing to scale");
    return PK_OP_ERROR;
  }
  pk_value out{};
  out.kind = PK_ARRAY;
  out.array = {nullptr, 0, 0, 1, x.dtype, x.shape, nullptr, 0};
  if (const pk_status status = call->host->allocate(call, &out, 0)) return status;
  for (int64_t i = 0; i < x.shape[0]; ++i) {
    static_cast<float*>(out.array.data)[i] = static_cast<float*>(x.data)[i] * arguments[1].f;
  }
  return call->host->result(call, &out);
}

}  // namespace

extern "C" int pk_slice_old_cpu(const pk_host*, pk_exports* exports) {
  static const pk_op scaled{"scaled", nullptr, nullptr};
  exports->ops = &scaled;
  exports->release = nullptr;
  exports->invoke = invoke;
  exports->failure = nullptr;
  return PK_OK;
}
