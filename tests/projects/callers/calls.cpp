// Calls the ops of tests/kernels/ops.cu from C++17. Its arguments: the library and a device.
#include <polykern/polykern.h>

#include "expect.h"

using Floats = std::vector<float>;

template <class Call>
bool fails(pk_status status, std::string_view message, Call call) {
  try {
    call();
  } catch (const pk::Error& error) {
    std::puts(error.what());
    return error.status() == status && std::string_view(error.what()).find(message) != message.npos;
  }
  return false;
}

struct Counting final : pk::Allocator {
  std::optional<pk::Array> allocate(pk::DType dtype, const pk::Shape& shape,
                                    const pk::Device& device, void*, bool scratch) override {
    ++(scratch ? scratches : results);
    return pk::Array::empty(dtype, shape, device);
  }

  int results = 0, scratches = 0;
};

int main(int, char** arguments) {
  const pk::Library lib(arguments[1]);
  const pk::Device& device = pk::find_device(arguments[2]);
  pk::CallOptions there;
  there.device = &device;
  const auto x = pk::Array::from<float>({1, 2, 3}, device);
  const auto out = pk::Array::empty<float>({3}, device);

  const pk::Trace trace;
  const pk::Op saxpy = lib["saxpy"];
  EXPECT(saxpy(2, x, x, out).is_none());
  EXPECT(out.to_vector<float>() == Floats{3, 6, 9});
  EXPECT(trace.launches().size() == 1 && trace.launches()[0].target == lib.target_for(device));
  EXPECT(saxpy.signature().parameters[3].type.written);

  const auto frozen = pk::span(static_cast<const float*>(out.data()), {3}, device);
  EXPECT(fails(PK_ARGUMENT_ERROR, "'out': expected a writable", [&] { saxpy(2, x, x, frozen); }));
  EXPECT(fails(PK_ARGUMENT_ERROR, "'a': expected float32", [&] { saxpy("2", x, x, out); }));
  EXPECT(fails(PK_ARGUMENT_ERROR, "no op 'saxpi'", [&] { lib["saxpi"]; }));
  EXPECT(fails(PK_OP_ERROR, "too long", [&] { lib["throw_up"].call(there, {true}); }));

  const Floats weights{10, 100};
  lib["accumulate"](std::vector{x, x}, out, pk::span(weights.data(), {2}));
  lib["accumulate"](std::vector{x}, out, std::nullopt);
  EXPECT(out.to_vector<float>() == Floats{114, 228, 342});

  EXPECT(lib["multiples"](x)[1].as<pk::Array>().to_vector<float>() == Floats{4, 8, 12});
  Counting allocator;
  pk::CallOptions counted;
  counted.allocator = &allocator;
  const pk::Value multiples = lib["multiples"].call(counted, {x, false});
  EXPECT(multiples[0].as<pk::Array>().to_vector<float>() == Floats{3, 6, 9});
  EXPECT(multiples[1].is_none() && allocator.results == 1 && allocator.scratches == 1);

  const auto nested = std::vector{std::tuple{"key", std::vector{1, 2}}};
  const pk::Value things = lib["things"].call(
      there, {"text", pk::Blob{"data"}, "fast", pk::dtype_of<int8_t>, nested, 4});
  EXPECT(things[0].as<std::string>() == "text" && things[1].as<pk::Blob>().data == "data");
  EXPECT(things[2].as<std::string>() == "fast" &&
         things[4].as<pk::DType>() == pk::dtype_of<int8_t>);
  EXPECT(things[5][0][1].as_vector<double>() == std::vector{1.0, 2.0} && things[6].as<int>() == 4);
  EXPECT(fails(PK_ARGUMENT_ERROR, "does not fit",
               [&] { lib["numbers"].call(there, {})[2].as<unsigned>(); }));

  pk::CallOptions forced;
  forced.variant = "any";
  EXPECT(lib["pick"].call(forced, {pk::Array::from<int32_t>({0}, device), 8}).as<int>() == 1);

  {
    const pk::Value counter = lib["counter"].call(there, {41});
    EXPECT(lib["increment"](counter).as<int>() == 42);
    EXPECT(lib["counters"].call(there, {}).as<int>() == 1);
  }
  EXPECT(lib["counters"].call(there, {}).as<int>() == 0);
  std::puts("all calls are right");
}
