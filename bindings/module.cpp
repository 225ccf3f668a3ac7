// polykern._core: errors, devices, libraries and traces.
#include "bindings.h"
#include "xla.h"

namespace pk::python {
namespace {

std::string file_name(nb::handle path) {
  const nb::bytes encoded(nb::module_::import_("os").attr("fsencode")(path));
  return {encoded.c_str(), encoded.size()};
}

void bind_devices(nb::module_& module) {
  const auto platform = [](const auto& self) { return to_string(self.platform); };
  nb::class_<Device>(module, "Device")
      .def_prop_ro("platform", [=](const Device& self) { return platform(self); })
      .def_prop_ro("index", [](const Device& self) { return self.index; })
      .def_ro("target", &Device::target)
      .def_prop_ro("name", [](const Device& self) { return to_str(self.name); })
      .def_prop_ro("units", [](const Device& self) { return self.units; })
      .def_prop_ro("warp_size", [](const Device& self) { return self.warp_size; })
      .def_prop_ro("shared_bytes", [](const Device& self) { return self.shared_bytes; })
      .def_prop_ro("l2_bytes", [](const Device& self) { return self.l2_bytes; })
      .def_ro("fp8", &Device::fp8)
      .def_prop_ro("driver", [](const Device& self) { return self.driver; })
      .def(
          "__eq__", [](const Device& a, const Device& b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](const Device& self) { return nb::hash(to_str(to_string(self))); })
      .def("__str__", [](const Device& self) { return to_string(self); })
      .def("__repr__", [](const Device& self) {
        return to_str(
            detail::concat("<polykern.Device ", self, ": ", self.name, ", ", self.target, '>'));
      });
  nb::class_<Driver>(module, "Driver")
      .def_prop_ro("platform", [=](const Driver& self) { return platform(self); })
      .def_ro("version", &Driver::version)
      .def_prop_ro("problem", [](const Driver& self) { return to_str(self.problem); })
      .def("__repr__", [](const Driver& self) {
        return to_str(detail::concat("<polykern.Driver ", self.platform, ": ",
                                     self.problem.empty() ? self.version : self.problem, '>'));
      });

  module.def(
      "devices", [] { return share_package_folders(), devices(); },
      "The GPUs of both vendors. A missing driver is no error.");
  module.def(
      "drivers", [] { return share_package_folders(), drivers(); },
      "Each vendor's driver: its version, or why it offers no device.");
  module.def(
      "device", [](nb::handle name) { return to_device(name); }, "name"_a,
      "The device that 'cpu', 'gpu', 'cuda:0', 'hip:1' or a framework's device stands for.");
  module.def(
      "synchronize",
      [](nb::handle name) {
        const Device& device = to_device(name);
        const WithoutGil released;
        synchronize(device);
      },
      "device"_a = "gpu", "Wait for all work on a device.");
  module.def(
      "select",
      [](std::string_view device, nb::iterable available) {
        if (nb::isinstance<nb::str>(available))
          return select(device, {nb::cast<std::string>(available)});
        return select(device, nb::cast<std::vector<std::string>>(nb::list(available)));
      },
      "device"_a, "available"_a,
      "The best of the available targets for a device such as 'sm_90', or None.");
  module.def("refusal", refusal, "device"_a, "target"_a,
             "Why code for a target does not run on a device such as 'sm_90', or None.");
}

void bind_library(nb::module_& module) {
  nb::class_<Library>(module, "Library")
      .def("__init__",
           [](Library* self, nb::handle path, std::string_view target) {
             share_package_folders();
             new (self) Library(file_name(path), target);
           })
      .def("op", [](const Library& self, std::string_view name) { return to_function(self[name]); })
      .def("has", &Library::has)
      .def_prop_ro("path",
                   [](const Library& self) {
                     return checked(PyUnicode_DecodeFSDefault(self.path().c_str()));
                   })
      .def_prop_ro("ops", &Library::ops)
      .def_prop_ro("targets", &Library::targets)
      .def(
          "target_for",
          [](const Library& self, nb::handle device) { return self.target_for(to_device(device)); },
          "device"_a)
      .def(
          "explain",
          [](const Library& self, nb::handle device) {
            return to_str(self.explain(to_device(device)));
          },
          "device"_a);
}

/// polykern.trace: a sequence of launches, which grows while its `with` block runs.
struct PyTrace {
  std::shared_ptr<Trace> open;
  std::vector<LaunchRecord> closed;

  nb::object list() const { return nb::cast(open ? open->launches() : closed); }
};

void bind_trace(nb::module_& module) {
  nb::class_<LaunchRecord>(module, "Launch")
      .def_ro("op", &LaunchRecord::op)
      .def_ro("target", &LaunchRecord::target)
      .def_prop_ro("variant",
                   [](const LaunchRecord& self) {
                     return self.variant.empty() ? nb::none() : to_str(self.variant);
                   })
      .def_prop_ro("refused",
                   [](const LaunchRecord& self) {
                     nb::dict needs;
                     for (const auto& [variant, need] : self.refused)
                       needs[to_str(variant)] = to_str(need);
                     return needs;
                   })
      .def_ro("kernel", &LaunchRecord::kernel)
      .def_prop_ro("grid", [](const LaunchRecord& self) { return to_tuple(self.grid); })
      .def_prop_ro("block", [](const LaunchRecord& self) { return to_tuple(self.block); })
      .def_ro("shared_bytes", &LaunchRecord::shared_bytes)
      .def("__repr__", [](nb::handle self) {
        return nb::str(
                   "Launch(op={0.op!r}, target={0.target!r}, variant={0.variant!r}, "
                   "kernel={0.kernel!r}, grid={0.grid}, block={0.block})")
            .format(self);
      });
  nb::class_<PyTrace>(module, "trace", "Collects every thread's launches inside a `with` block.")
      .def(nb::init<>())
      .def("__enter__",
           [](nb::pointer_and_handle<PyTrace> self) {
             self.p->open = std::make_shared<Trace>();
             return self.h;
           })
      .def("__exit__",
           [](PyTrace& self, nb::args) {
             if (self.open) self.closed = std::exchange(self.open, nullptr)->launches();
           })
      .def("__len__", [](const PyTrace& self) { return nb::len(self.list()); })
      .def("__iter__", [](const PyTrace& self) { return nb::iter(self.list()); })
      .def("__getitem__",
           [](const PyTrace& self, nb::handle index) { return nb::object(self.list()[index]); })
      .def("__repr__", [](const PyTrace& self) { return nb::repr(self.list()); });
  module.def("set_ranges", set_ranges, "enabled"_a,
             "Wrap each GPU call in an NVTX or ROCTX range.");
}

}  // namespace

void set_error(const Error& error) {
  constexpr const char* classes[] = {"Error",     "ArgumentError", "NoCodeError",
                                     "LoadError", "DriverError",   "OpError"};
  const size_t status = error.status();
  try {
    const nb::object type = nb::module_::import_("polykern.errors")
                                .attr(classes[status < std::size(classes) ? status : 0]);
    PyErr_SetObject(type.ptr(), to_str(error.what()).ptr());
  } catch (nb::python_error& other) {
    other.restore();
  }
}

const Device& to_device(nb::handle device) {
  if (nb::isinstance<Device>(device)) return *nb::inst_ptr<Device>(device);
  const nb::object name =
      nb::isinstance<nb::str>(device) ? nb::borrow(device) : hook("device_name")(device);
  return find_device(nb::cast<std::string_view>(name));
}

void share_package_folders() {
  std::vector<std::string> folders;
  for (nb::handle folder : nb::module_::import_("sys").attr("path")) {
    // An empty or relative entry is the working folder, which is no place to load code from.
    if (nb::isinstance<nb::str>(folder) && file_name(folder)[0] == '/') {
      folders.push_back(file_name(folder));
    }
  }
  set_package_folders(std::move(folders));
}

}  // namespace pk::python

NB_MODULE(_core, module) {
  using namespace pk::python;
  nb::set_leak_warnings(false);  // Frameworks may hold arrays and ops past the interpreter's end.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const pk::Error& error) {
      pk::python::set_error(error);
    }
  });
  module.attr("__version__") = PK_VERSION;
  share_package_folders();
  bind_devices(module);
  bind_array(module);
  bind_ops(module);
  bind_library(module);
  bind_trace(module);
  bind_xla(module);
}
