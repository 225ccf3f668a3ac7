// All processor-specific code of the cpu targets is here.
#include "fibre.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <system_error>

// A suspended context is its stack pointer, with the callee-saved registers and the return
// address on top. A new one "returns" to pk_cpu_enter, which ends backtraces and calls the entry.
#define PK_FUNCTION(name, body)                                                                \
  ".pushsection .text\n.balign 16\n.globl " #name "\n.hidden " #name "\n.type " #name          \
  ", %function\n" #name ":\n.cfi_startproc\n" body "\n.cfi_endproc\n.size " #name ", .-" #name \
  "\n.popsection\n"

// clang-format off
#if defined(__x86_64__)
constexpr int context_words = 7, entry_word = 4, return_word = 6, frame_word = 5;
asm(PK_FUNCTION(pk_cpu_switch, R"(
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret)")
    PK_FUNCTION(pk_cpu_enter, R"(
  .cfi_undefined rip
  call *%rbx
  ud2)"));
#elif defined(__aarch64__)
constexpr int context_words = 20, entry_word = 0, return_word = 11, frame_word = 10;
asm(PK_FUNCTION(pk_cpu_switch, R"(
  stp x19, x20, [sp, #-160]!
  stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]; stp x25, x26, [sp, #48]
  stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]
  stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]; ldp x25, x26, [sp, #48]
  ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]
  ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]
  ldp d14, d15, [sp, #144]
  ldp x19, x20, [sp], #160
  ret)")
    PK_FUNCTION(pk_cpu_enter, R"(
  .cfi_undefined x30
  blr x19
  brk #0)"));
#else
#error "The cpu targets need x86-64 or aarch64"
#endif
// clang-format on

extern "C" __attribute__((visibility("hidden"))) void pk_cpu_enter();

namespace pk::cpu {
namespace {

constexpr std::size_t guard_bytes = 64 << 10;  // a whole page at any page size
constexpr int madvise_guard_install = 102;     // Linux 6.13; older headers lack the name

// Before Linux 6.13 a guard costs two of the process's 65530 mappings, and a large machine has
// more stacks than that. Those past this budget are checked only when their thread waits.
constinit std::atomic<int> protections_left{2048};

}  // namespace

Stack::Stack(unsigned colour) {
  void* base = mmap(nullptr, guard_bytes + bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (base == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "no memory for a thread's stack");
  }
  madvise(base, guard_bytes + bytes, MADV_NOHUGEPAGE);  // adjacent stacks merge into one mapping
  if (madvise(base, guard_bytes, madvise_guard_install) != 0 && protections_left > 0) {
    protected_ = mprotect(base, guard_bytes, PROT_NONE) == 0;
    protections_left -= protected_;
  }
  bottom_ = static_cast<char*>(base) + guard_bytes;
  top_ = bottom_ + bytes - colour * 320 % (64 << 10);
}

Stack::~Stack() {
  forget_frames(extent());
  munmap(bottom_ - guard_bytes, guard_bytes + bytes);
  protections_left += protected_;
}

void* Stack::start(void (*entry)()) const {
  forget_frames(extent());
  void** context = reinterpret_cast<void**>(top_) - context_words;
  context[entry_word] = reinterpret_cast<void*>(entry);
  context[return_word] = reinterpret_cast<void*>(pk_cpu_enter);
  context[frame_word] = nullptr;
  return context;
}

}  // namespace pk::cpu
