#include "library.h"

#include <filesystem>
#include <fstream>
#include <set>

#include "invocation.h"
#include "select.h"
#include "text.h"

namespace pk {
namespace detail {
namespace {

namespace fs = std::filesystem;

// Absolute, because the file is loaded later, when the working folder may be another.
std::string absolute_path(const std::string& path) {
  if (path.empty() || path.find('\0') != path.npos) {
    fail(PK_LOAD_ERROR, quote(path), " is not the path of a library");
  }
  return fs::absolute(path).string();
}

/// A few sorted names, or of many those around `name`, where the one that was meant tends to be.
std::string some_of(const std::vector<std::string>& names, std::string_view name) {
  constexpr ptrdiff_t shown = 20;
  const ptrdiff_t count = names.size();
  if (count <= shown) return join(names);
  const ptrdiff_t place = std::lower_bound(names.begin(), names.end(), name) - names.begin();
  const auto first = names.begin() + std::clamp<ptrdiff_t>(place - shown / 2, 0, count - shown);
  return concat(count, ", such as ", join(std::vector<std::string>(first, first + shown)));
}

}  // namespace

Slice::Slice(std::shared_ptr<File> file, const File::SliceNote& note)
    : library(field(note.text, "library")),
      target(field(note.text, "target")),
      file_(std::move(file)),
      note_(note) {
  if (number<int>(field(note.text, "abi")) != PK_ABI_VERSION) {
    fail(PK_LOAD_ERROR, file_->path(), " has slice ABI version ", quote(field(note.text, "abi")),
         ", and this polykern reads version ", PK_ABI_VERSION, "; upgrade polykern");
  }
}

std::optional<std::string> Slice::refusal(const Device& device) const {
  if (auto why = pk::refusal(device.target, target)) return why;
  const int oldest = number<int>(field(note_.text, "driver")).value_or(0);
  if (device.platform == Platform::cuda && device.driver < oldest) {
    return concat("it needs a driver for CUDA ", oldest / 1000, '.', oldest % 1000 / 10,
                  ", and this one supports ", device.backend->version, "; update the driver");
  }
  if (device.platform == Platform::hip && device.driver / 10'000'000 < oldest) {
    return concat("it needs HIP ", oldest, ", and this process has ", device.backend->version,
                  "; update ROCm");
  }
  if (device.driver < 60'400'000 && target.find("-generic") != target.npos) {
    return concat("generic code needs HIP 6.4, and this process has ", device.backend->version,
                  "; update ROCm");
  }
  return std::nullopt;
}

const std::map<std::string_view, std::string_view>& Slice::ops() {
  const std::lock_guard lock(mutex_);
  if (ops_) return *ops_;
  const std::vector<std::string_view> notes = file_->op_notes(note_, op_notes_);
  ops_.emplace();
  for (std::string_view note : notes) {
    if (field(note, "target") != target) continue;
    const std::string_view signature = field(note, "signature");
    ops_->emplace(signature.substr(0, signature.find('(')), note);
  }
  return *ops_;
}

pk_exports Slice::start() {
  void* entry = file_->symbol(std::string(field(note_.text, "entry")));
  pk_exports exports{};
  if (reinterpret_cast<pk_slice_entry*>(entry)(&Invocation::services, &exports) != PK_OK) {
    fail(PK_LOAD_ERROR, "the ", target, " slice of ", file_->path(),
         " did not start: ", exports.failure);
  }
  return exports;
}

LibraryState::LibraryState(const std::string& given, std::string_view target)
    : path(absolute_path(given)) {
  std::error_code unknown;
  if (!fs::is_directory(path, unknown)) {
    add(std::make_shared<File>(path));
    if (slices.empty()) fail(PK_LOAD_ERROR, path, " is not a library that polykern built");
  } else if (const std::string manifest = path + "/polykern.manifest";
             fs::exists(manifest, unknown)) {
    add_listed(manifest);
  } else {
    add_folder();
  }
  if (!target.empty()) keep_only(normalized(target));
  if (slices.empty() && absent_.empty()) {
    fail(PK_LOAD_ERROR, path, " holds no library that polykern built");
  }
}

void LibraryState::add(const std::shared_ptr<File>& file) {
  for (const File::SliceNote& note : file->slice_notes()) {
    slices.push_back(std::make_unique<Slice>(file, note));
  }
}

void LibraryState::add_folder() {
  std::error_code error;
  std::set<fs::path> paths;
  for (const auto& entry : fs::directory_iterator(path, error)) {
    if (entry.path().extension() == ".so") paths.insert(entry.path());
  }
  if (error) fail(PK_LOAD_ERROR, "cannot list ", path, ": ", error.message());
  for (const fs::path& file : paths) add(std::make_shared<File>(file.string()));
}

void LibraryState::add_listed(const std::string& manifest) {
  std::ifstream lines(manifest);
  std::string line;
  if (!std::getline(lines, line) || trimmed(line) != "polykern-manifest 1") {
    fail(PK_LOAD_ERROR, manifest, " starts with ", quote(line),
         ", which this polykern cannot read; upgrade polykern, or reinstall the package");
  }
  std::map<std::string, std::shared_ptr<File>> files;
  while (std::getline(lines, line)) {
    if (trimmed(line).empty()) continue;
    const auto row = split(line, '\t');
    if (row.size() < 4) fail(PK_LOAD_ERROR, manifest, " is corrupt at ", quote(line));
    const std::string target(row[0]), name = concat(path, '/', row[1]), command(trimmed(row[3]));
    if (std::error_code unknown; !fs::exists(name, unknown)) {
      absent_[target] = {"not installed", command};
      continue;
    }
    const auto [file, is_new] = files.try_emplace(name);
    if (is_new) file->second = std::make_shared<File>(name);
    if (file->second->build_id() != row[2]) {
      // pip would otherwise see the right version, and do nothing.
      absent_[target] = {"the installed file is from another build of the package",
                         command + " --force-reinstall --no-deps"};
    } else if (is_new) {
      add(file->second);
    }
  }
}

void LibraryState::keep_only(const std::string& target) {
  const std::vector<std::string> all = targets();
  if (std::find(all.begin(), all.end(), target) == all.end()) {
    const auto absent = absent_.find(target);
    fail(PK_NO_CODE_ERROR, path, " has no ", quote(target), " slice; it has ", join(all),
         absent == absent_.end() ? "" : ". Run `" + absent->second.command + "`");
  }
  const auto is_other = [&](const auto& slice) { return slice->target != target; };
  slices.erase(std::remove_if(slices.begin(), slices.end(), is_other), slices.end());
  absent_.clear();
  forced_ = true;
}

std::vector<std::string> LibraryState::targets() const {
  std::set<std::string> names;
  for (const auto& slice : slices) names.insert(slice->target);
  return {names.begin(), names.end()};
}

Slice* LibraryState::choose(const Device& device, std::string_view library) const {
  std::map<std::string, Slice*> fitting;
  std::vector<std::string> names;
  for (const auto& slice : slices) {
    if ((library.empty() || slice->library == library) && !slice->refusal(device)) {
      fitting.emplace(slice->target, slice.get());
      names.push_back(slice->target);
    }
  }
  const auto best = select(device.target, names);
  return best ? fitting[*best] : nullptr;
}

std::string LibraryState::explain(const Device& device, std::string_view library) const {
  const Slice* chosen = choose(device, library);
  std::map<std::string, std::string> verdicts;
  bool suits_the_gpu = false;
  for (const auto& slice : slices) {
    if (!library.empty() && slice->library != library) continue;
    suits_the_gpu |= !pk::refusal(device.target, slice->target);
    const bool is_chosen = chosen && chosen->target == slice->target;
    verdicts[slice->target] = slice->refusal(device).value_or(
        is_chosen ? "chosen"
                  : concat("it runs, but ", chosen ? chosen->target : "", " fits better"));
  }
  std::vector<std::string> installable;
  for (const auto& [target, absent] : absent_) {
    verdicts.emplace(target, pk::refusal(device.target, target).value_or(absent.why));
    installable.push_back(target);
  }

  std::string text = concat(chosen ? "the choice of code in " : "no code in ", path,
                            chosen ? " for " : " runs on ", device);
  if (device.platform != Platform::cpu) text += concat(" (", device.name, ", ", device.target, ')');
  text += ':';
  for (const auto& [target, verdict] : verdicts) text += concat("\n  ", target, ": ", verdict);
  if (chosen) return text;
  if (forced_) return text + "\nThat target was forced; load the library without it.";
  if (const auto best = select(device.target, installable)) {
    return concat(text, "\nInstall the code for it: ", absent_.at(*best).command);
  }
  if (suits_the_gpu) return text + "\nIts code suits this GPU, but not this driver.";
  return concat(text, "\nBuild the library with ", split(device.target, ':')[0],
                " among its targets",
                device.platform == Platform::cpu ? ", or move the arrays to a GPU." : ".");
}

const Device& LibraryState::default_device() {
  if (!default_backend_) {
    std::set<std::optional<Platform>> offered;
    for (const auto& slice : slices) offered.insert(platform_of(slice->target));
    for (const auto& row : absent_) offered.insert(platform_of(row.first));
    std::vector<Platform> platforms;
    for (Platform platform : {Platform::cuda, Platform::hip, Platform::cpu}) {
      if (offered.count(platform)) platforms.push_back(platform);
    }
    default_backend_ = &first_with_devices(platforms);
  }
  return default_backend_.load()->current();
}

}  // namespace detail

Library::Library(const std::string& path, std::string_view target)
    : state_(std::make_shared<detail::LibraryState>(path, target)) {}

Op Library::operator[](std::string_view name) const {
  using namespace detail;
  Slice* owner = nullptr;
  for (const auto& slice : state_->slices) {
    if ((owner && owner->library == slice->library) || !slice->ops().count(name)) continue;
    if (owner) {
      fail(PK_LOAD_ERROR, "both ", owner->file().path(), " and ", slice->file().path(),
           " have an op ", quote(name), "; load them one by one");
    }
    owner = slice.get();
  }
  if (state_->slices.empty()) {
    const std::vector<Device> gpus = devices();
    fail(PK_NO_CODE_ERROR, name, ": ", explain(gpus.empty() ? cpu_device() : gpus[0]));
  }
  if (!owner) {
    fail(PK_ARGUMENT_ERROR, path(), " has no op ", quote(name), "; it has ", some_of(ops(), name));
  }
  return Op(std::make_shared<OpState>(state_, owner->library, owner->ops().at(name)));
}

bool Library::has(std::string_view name) const {
  return std::any_of(state_->slices.begin(), state_->slices.end(),
                     [&](const auto& slice) { return slice->ops().count(name); });
}

const std::string& Library::path() const { return state_->path; }

std::vector<std::string> Library::ops() const {
  std::set<std::string_view> names;
  for (const auto& slice : state_->slices) {
    for (const auto& op : slice->ops()) names.insert(op.first);
  }
  return std::vector<std::string>(names.begin(), names.end());
}

std::vector<std::string> Library::targets() const { return state_->targets(); }

std::optional<std::string> Library::target_for(const Device& device) const {
  const detail::Slice* slice = state_->choose(device, "");
  return slice ? std::optional(slice->target) : std::nullopt;
}

std::string Library::explain(const Device& device) const { return state_->explain(device, ""); }

}  // namespace pk
