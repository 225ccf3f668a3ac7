// Linked into every slice: starts it, and keeps exceptions inside it.
#include <polykern/abi.h>
#include <polykern/error.h>
#include <polykern/kernel/handle.h>
#include <polykern/kernel/registry.h>

#include <cstdio>

extern "C" {
// The sealer's link moves the slice's constructors between these two.
extern void (*const pk_init_begin[])() __attribute__((visibility("hidden")));
extern void (*const pk_init_end[])() __attribute__((visibility("hidden")));
}

namespace pk::detail {
namespace {

const pk_host* first_host;
const pk_op* ops;
thread_local pk_call* current;

/// Runs `body`, and hands the message of any exception to `report`.
template <class Body, class Report>
pk_status contain(Body body, Report report) {
  try {
    body();
    return PK_OK;
  } catch (const Error& error) {
    report(error.what());
    return error.status();
  } catch (const std::exception& error) {
    report(error.what());
  } catch (...) {
    report("an exception that is not a std::exception");
  }
  return PK_OP_ERROR;
}

pk_status invoke(const pk_op* op, pk_call* call, const pk_value* arguments) {
  pk_call* const outer = std::exchange(current, call);
  const pk_status status = contain([=] { op->run(arguments); },
                                   [=](const char* message) { call->host->fail(call, message); });
  current = outer;
  return status;
}

constexpr pk_op release{
    "release", [](const pk_value* handle) { static_cast<Object*>(handle->object)->release(); },
    nullptr};

pk_exports start(const pk_host* host) {
  static char failure[1024];
  first_host = host;
  const pk_status status = contain(
      [] {
        for (auto* constructor = pk_init_begin; constructor < pk_init_end; ++constructor) {
          if (*constructor) (*constructor)();
        }
      },
      [](const char* message) { std::snprintf(failure, sizeof failure, "%s", message); });
  return {ops, &release, invoke, status == PK_OK ? nullptr : failure};
}

}  // namespace

pk_call& call() {
  if (!current) fail(PK_OP_ERROR, "streams, launches and allocations exist only inside an op");
  return *current;
}

Export::Export(const char* op, void (*function)(const pk_value*)) : pk_op{op, function, ops} {
  ops = this;
}

}  // namespace pk::detail

extern "C" int pk_slice_start(const pk_host* host, pk_exports* exports) {
  static const pk_exports started = pk::detail::start(host);
  *exports = started;
  return started.failure ? PK_LOAD_ERROR : PK_OK;
}

/// The sealer's stubs call this on the first use of a vendor's function.
extern "C" void* pk_slice_bind(const char* library, const char* symbol) {
  const char* message = nullptr;
  void* address = pk::detail::first_host->bind(library, symbol, &message);
  if (!address) pk::detail::fail(PK_LOAD_ERROR, message);
  return address;
}
