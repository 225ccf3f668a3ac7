// stress threads LIBRARY: many threads make their first calls at once, on every device.
// stress read LIBRARY...: reads all that each file offers, and prints how many were refused.
#include <polykern/polykern.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

constexpr int thread_count = 12;
const char* const device_names[] = {"cuda:0", "cuda:1", "hip:0", "hip:1", "cpu"};

// They are destroyed after main, with work queued, and after the slices' own statics.
std::vector<pk::Value> kept[thread_count];

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "wrong: %s\n", what);
  std::abort();
}

void use_everything(const pk::Library& library, const pk::Op& fill, const pk::Op& launch, int id) {
  for (int step = 0; step < 10; ++step) {
    const pk::Device& device = pk::find_device(device_names[(id + step) % 5]);
    const pk::CallOptions there{reinterpret_cast<void*>(intptr_t{id}), &device};
    const pk::Trace trace;
    const pk::Array out = pk::Array::empty<float>({64}, device);
    fill(out, 2.0f);
    const std::tuple one{1, 1, 1};
    if (device != pk::cpu_device()) launch.call(there, {one, one, one, 5000 * id});
    require(library["facts"].call(there, {})[2].as<int>() == 1, "a slice started twice");
    kept[id].push_back(library["doubled"].call(there, {out}));
    kept[id].push_back(library["state"].call(there, {}));
    try {
      library["fill_and_throw"](out);
      require(false, "an error was lost");
    } catch (const pk::Error& error) {
      require(error.what() == std::string("fill_and_throw: it threw"), error.what());
    }
    require(trace.launches().size() >= 3, "a trace lost launches");
  }
}

void threads(const char* path) {
  const pk::Library shared(path);
  const pk::Op fill = shared["fill"], launch = shared["launch"];
  pthread_barrier_t start;
  pthread_barrier_init(&start, nullptr, thread_count);
  std::vector<std::thread> all;
  for (int id = 0; id < thread_count; ++id) {
    all.emplace_back([&, id] {
      pthread_barrier_wait(&start);
      use_everything(id % 2 ? shared : pk::Library(path), fill, launch, id);
    });
  }
  for (std::thread& thread : all) thread.join();
}

bool is_readable(const char* path) try {
  const pk::Library library(path);
  for (const std::string& name : library.ops()) library[name];
  for (const pk::Device& device : pk::devices()) library.explain(device);
  return true;
} catch (const pk::Error&) {
  return false;
}

}  // namespace

int main(int count, char** words) {
  if (words[1] == std::string("threads")) return threads(words[2]), 0;
  int refused = 0;
  for (int i = 2; i < count; ++i) refused += !is_readable(words[i]);
  std::printf("%d\n", refused);
}
