// An LD_AUDIT library that hides this machine's own GPU libraries from the dynamic loader.
#include <link.h>

#include <cstdlib>
#include <cstring>

extern "C" unsigned la_version(unsigned) { return 1; }

/// STANDIN_VISIBLE lists the folders that are not hidden, each followed by a newline.
extern "C" char* la_objsearch(const char* path, uintptr_t*, unsigned) {
  static char nowhere[] = "/nonexistent/hidden";
  char* const unchanged = const_cast<char*>(path);
  const char* folder = std::getenv("STANDIN_VISIBLE");
  for (const char* end; (end = std::strchr(folder, '\n')); folder = end + 1) {
    if (std::strncmp(path, folder, end - folder) == 0) return unchanged;
  }
  const char* const hidden[] = {"/libcuda.", "/libcublas", "/libnv", "/libamdhip", "/libroc"};
  for (const char* name : hidden) {
    if (std::strstr(path, name)) return nowhere;
  }
  return unchanged;
}
