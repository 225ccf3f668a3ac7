#include "vendor.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <polykern/caller/device.h>

#include <map>
#include <mutex>

#include "text.h"

namespace pk {
namespace detail {
namespace {

struct Vendors {
  std::mutex mutex;
  std::vector<std::string> package_folders;
  std::map<std::string, void*> opened;
};

Vendors& vendors() {
  static Vendors& state = *new Vendors;  // Handles' destructors may bind symbols at exit.
  return state;
}

bool is_unversioned(const std::string& name) { return name.rfind(".so") + 3 == name.size(); }

std::string stem_of(const std::string& name) { return name.substr(0, name.find(".so")); }

/// The path of a loaded library of any version, also one that auditwheel renamed.
std::string loaded_path(const std::string& stem) {
  std::pair<std::string, std::string> search{stem, ""};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& [wanted, found] = *static_cast<decltype(search)*>(data);
        std::string_view file = info->dlpi_name;
        file.remove_prefix(file.rfind('/') + 1);
        if (consume(file, wanted) && (consume(file, ".so") || consume(file, "-"))) {
          found = info->dlpi_name;
        }
        return static_cast<int>(!found.empty());
      },
      &search);
  return search.second;
}

void add_matches(std::vector<std::string>& paths, std::string_view folder, std::string_view rest) {
  std::string pattern;
  for (char c : folder) pattern += c == '/' ? "/" : concat('\\', c);
  glob_t found{};
  if (glob(concat(pattern, '/', rest).c_str(), 0, nullptr, &found) == 0) {
    paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
}

std::vector<std::string> candidates(const std::string& name) {
  if (name == "libcuda.so.1") return {name};  // It comes with the kernel module alone.
  const std::string file = is_unversioned(name) ? name + "*" : name;
  std::vector<std::string> paths;
  for (const std::string& folder : vendors().package_folders) {
    for (const char* place : {"torch/lib/", "nvidia/*/lib/", "_rocm_sdk_*/lib/"}) {
      add_matches(paths, folder, place + file);
    }
  }
  // A distribution's own, older copy must not hide the one that the user has named.
  for (const char* root : {std::getenv("ROCM_PATH"), std::getenv("CUDA_HOME")}) {
    if (root && *root) add_matches(paths, root, "lib*/" + file);
  }
  paths.push_back(name);
  // The name without a version comes only with a library's development files.
  for (int major = 9; is_unversioned(name) && major >= 0; --major) {
    paths.push_back(concat(name, '.', major));
  }
  for (const char* root : {"/opt/rocm", "/usr/local/cuda"}) {
    add_matches(paths, root, "lib*/" + file);
  }
  return paths;
}

std::string how_to_install(const std::string& name) {
  if (name == "libcuda.so.1") return "install the NVIDIA driver";
  if (is_unversioned(name)) return "install ROCm, or name its folder in ROCM_PATH";
  std::string package = normalized(stem_of(name).substr(3));
  if (package == "cublaslt") package = "cublas";
  if (package.substr(0, 2) == "nv") package = "nvtx";
  const bool has_suffix = package == "nccl" || package == "cudnn";
  return concat("run `pip install nvidia-", package, "-cu12` for CUDA 12 or `pip install nvidia-",
                package, has_suffix ? "-cu13" : "", "` for CUDA 13");
}

}  // namespace

void* open_vendor_library(const std::string& name) {
  const std::lock_guard lock(vendors().mutex);
  void*& handle = vendors().opened[name];
  if (handle) return handle;
  const std::string held = is_unversioned(name) ? loaded_path(stem_of(name)) : name;
  if (!held.empty() && (handle = dlopen(held.c_str(), RTLD_LAZY | RTLD_NOLOAD))) return handle;
  std::string problem = " was not found";
  for (const std::string& path : candidates(name)) {
    if ((handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL))) return handle;
    std::string_view error = dlerror();
    if (!consume(error, path + ": cannot open shared object file: No such")) {
      problem = concat(" cannot be opened (", error, ')');
    }
  }
  fail(PK_LOAD_ERROR, name, problem, ": ", how_to_install(name));
}

void* vendor_symbol(const std::string& library, const char* symbol) {
  if (void* address = dlsym(open_vendor_library(library), symbol)) return address;
  fail(PK_LOAD_ERROR, "the installed ", library, " has no ", symbol, "; a newer one is needed");
}

}  // namespace detail

void set_package_folders(std::vector<std::string> folders) {
  const std::lock_guard lock(detail::vendors().mutex);
  detail::vendors().package_folders = std::move(folders);
}

}  // namespace pk
