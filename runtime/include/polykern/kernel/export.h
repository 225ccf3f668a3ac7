// PK_EXPORT: makes a function an op, and records its signature in an ELF note.
#pragma once

#include <polykern/kernel/call.h>
#include <polykern/kernel/convert.h>

namespace pk {

/// An op's description, for `help()`.
struct doc {
  constexpr explicit doc(std::string_view description) : text(description) {}

  std::string_view text;
};

/// Marks an op that may wait, so that Python's other threads run meanwhile.
inline constexpr struct Blocking {
} blocking;

namespace detail {

template <class T>
using ConvertOf = Convert<std::remove_cvref_t<T>>;

template <size_t Count>
struct Annotations {
  std::string_view names[Count + 1] = {};
  size_t named = 0;
  std::string_view description;
  bool blocks = false;

  constexpr void add(const char* name) { names[named++] = name; }
  constexpr void add(doc given) { description = given.text; }
  constexpr void add(Blocking) { blocks = true; }
};

template <class Result, class... Param, class... Extra>
constexpr void describe(Writer& w, std::string_view op, Result (*)(Param...), Extra... extras) {
  static_assert((std::is_same_v<Extra, const char*> + ... + 0) == sizeof...(Param),
                "PK_EXPORT needs one name for each parameter");
  Annotations<sizeof...(Param)> notes;
  (notes.add(extras), ...);
  void (*const types[])(Writer&) = {ConvertOf<Param>::name..., nullptr};

  w << "target=" PK_TARGET "\nsignature=" << op << "(";
  for (size_t i = 0; i != sizeof...(Param); ++i) {
    const size_t equals = notes.names[i].find('=');
    types[i](w << (i ? ", " : "") << notes.names[i].substr(0, equals) << ": ");
    if (equals != std::string_view::npos) w << " = " << notes.names[i].substr(equals + 1);
  }
  ConvertOf<Result>::name(w << ") -> ");
  w << "\n" << (notes.blocks ? "blocking=1\n" : "");
  if (!notes.description.empty()) w << "doc=" << notes.description << "\n";
}

template <size_t Bytes>
struct Note {
  uint32_t owner_size = sizeof(PK_NOTE_OWNER), text_size = (Bytes + 3) / 4 * 4, type = PK_NOTE_OP;
  char owner[12] = PK_NOTE_OWNER;
  char text[(Bytes + 3) / 4 * 4] = {};
};

template <size_t (*Write)(char*)>
constexpr auto make_note() {
  Note<Write(nullptr)> note;
  Write(note.text);
  return note;
}

/// The sealer defines this in a slice that has no call that could leave an error behind.
extern "C" __attribute__((weak, visibility("hidden"))) const char pk_leaves_no_cuda_error;

/// Runs `body`, and raises what a `<<<…>>>` launch or an unchecked vendor call in it left behind.
template <class Body>
void guard(Body body) {
#if PK_CUDA
  const bool asks = !&pk_leaves_no_cuda_error;
  if (asks) cudaGetLastError();  // An earlier error is not this op's, and would hide one that is.
  body();
  if (asks) check(cudaGetLastError(), "a CUDA call or launch");
#elif PK_HIP
  static_cast<void>(hipGetLastError());
  body();
  check(hipGetLastError(), "a HIP call or launch");
#else
  body();
#endif
}

template <auto Function, class Result, class... Param, size_t... I>
void unpack(Result (*)(Param...), [[maybe_unused]] const pk_value* arguments,
            std::index_sequence<I...>) {
  if constexpr (std::is_void_v<Result>) {
    Function(ConvertOf<Param>::in(arguments[I])...);
  } else {
    // Named, because a result may point into them.
    [](std::remove_cvref_t<Param>... values) {
      const auto& result = Function(values...);
      Lists lists;
      const pk_value value = ConvertOf<Result>::out(result, lists);
      pk_call& current = call();
      require(current.host->result(&current, &value));
    }(ConvertOf<Param>::in(arguments[I])...);
  }
}

template <class Result, class... Param>
std::index_sequence_for<Param...> indices(Result (*)(Param...));

template <auto Function>
void run(const pk_value* arguments) {
  guard([=] { unpack<Function>(Function, arguments, decltype(indices(Function))()); });
}

}  // namespace detail
}  // namespace pk

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define PK_DETAIL_NOTE [[maybe_unused]]
#else
#define PK_DETAIL_NOTE __attribute__((section(".note.polykern"), used, aligned(4)))
#endif

/// Exports `function` as the op `name`. Then comes one name per parameter ("x", or "eps=1e-5" with
/// a default), and optionally `pk::doc(…)` and `pk::blocking`.
#define PK_EXPORT_AS(name, function, ...)                                       \
  static constexpr size_t pk_describe_##name(char* out) {                       \
    ::pk::detail::Writer writer{out};                                           \
    ::pk::detail::describe(writer, #name, function __VA_OPT__(, ) __VA_ARGS__); \
    return writer.size;                                                         \
  }                                                                             \
  PK_DETAIL_NOTE static constexpr auto pk_note_##name =                         \
      ::pk::detail::make_note<pk_describe_##name>();                            \
  ::pk::detail::Export pk_export_##name(#name, ::pk::detail::run<function>)

/// Exports a function under its own name.
#define PK_EXPORT(function, ...) PK_EXPORT_AS(function, function __VA_OPT__(, ) __VA_ARGS__)
