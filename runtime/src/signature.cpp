#include "signature.h"

#include "file.h"
#include "text.h"

namespace pk::detail {
namespace {

class SignatureParser {
 public:
  explicit SignatureParser(std::string_view text) : text_(text), rest_(text) {}

  Signature signature() {
    Signature signature;
    signature.text = text_;
    signature.name = word();
    expect("(");
    until(")", [&] { signature.parameters.push_back(parameter()); });
    expect("->");
    signature.result = type(0);
    return signature;
  }

 private:
  using Kind = Type::Kind;
  static constexpr int max_depth = 32;

  Parameter parameter() {
    Parameter parameter;
    parameter.name = word();
    expect(":");
    parameter.type = type(0);
    if (accept("=")) parameter.default_value = literal(0);
    return parameter;
  }

  Type type(int depth) {
    if (depth > max_depth) refuse("less nesting");
    Type type;
    const std::string_view start = rest_ = trimmed(rest_);
    const std::string& name = type.name = word();
    type.kind = kind_named(name);
    if (type.kind == Kind::integer || type.kind == Kind::floating) {
      type.dtypes = {dtype_named(name)};
    } else if (type.kind == Kind::array) {
      array(type);
    } else if (type.kind == Kind::enumeration || type.kind == Kind::handle) {
      expect("[");
      until("]", [&] { type.names.emplace_back(word()); });
      if (type.names.empty()) refuse("a name");
    } else if (type.kind >= Kind::optional) {
      expect("[");
      until("]", [&] { type.items.push_back(this->type(depth + 1)); });
      if (type.kind != Kind::tuple && type.items.size() != 1) refuse("one type");
    }
    for (const Type& item : type.items) type.written |= item.written;
    type.text = trimmed(start.substr(0, start.size() - rest_.size()));
    return type;
  }

  Kind kind_named(std::string_view name) const {
    constexpr std::pair<std::string_view, Kind> kinds[] = {
        {"None", Kind::none},        {"Any", Kind::any},           {"bool", Kind::boolean},
        {"str", Kind::text},         {"bytes", Kind::bytes},       {"dtype", Kind::dtype},
        {"Enum", Kind::enumeration}, {"Handle", Kind::handle},     {"In", Kind::array},
        {"Out", Kind::array},        {"InOut", Kind::array},       {"New", Kind::array},
        {"List", Kind::list},        {"Optional", Kind::optional}, {"Tuple", Kind::tuple},
        {"float32", Kind::floating}, {"float64", Kind::floating}};
    for (const auto& [known, kind] : kinds) {
      if (known == name) return kind;
    }
    if (const DType dtype = dtype_named(name); !dtype.bits || dtype.code > 1) refuse("a type");
    return Kind::integer;
  }

  void array(Type& type) {
    type.written = type.name != "In";
    expect("[");
    if (!accept("any")) {
      do {
        type.dtypes.push_back(dtype_named(word()));
        if (!type.dtypes.back().bits) refuse("a dtype");
      } while (accept("|"));
    }
    expect(",");
    if (!accept("any")) {
      type.rank = number<uint8_t>(word()).value_or(UINT8_MAX);
      if (type.rank > PK_MAX_RANK) refuse("a rank");
    }
    type.strided = accept(", strided");
    type.host = accept(", host");
    type.pinned = accept(", pinned");
    expect("]");
  }

  /// A default, as an author writes it in Python's or C++'s spelling.
  Value literal(int depth) {
    if (depth > max_depth) refuse("less nesting");
    for (std::string_view pair : {"[]", "()", "{}"}) {
      if (!accept(pair.substr(0, 1))) continue;
      Value::List items;
      until(pair.substr(1), [&] { items.push_back(literal(depth + 1)); });
      return Value(items);
    }
    for (std::string_view mark : {"'", "\""}) {
      if (!accept(mark)) continue;
      const std::string text(rest_.substr(0, rest_.find(mark)));
      rest_.remove_prefix(text.size());
      expect(mark);
      return Value(text);
    }
    const std::string_view text = word(",)]}");
    const std::string lower = normalized(text);
    if (text == "None" || text == "nullopt" || text == "std::nullopt") return Value();
    if (lower == "true" || lower == "false") return Value(lower == "true");
    if (auto integer = number<int64_t>(text)) return Value(*integer);
    if (auto integer = number<uint64_t>(text)) return Value(*integer);
    if (auto real = number<double>(text)) return Value(*real);
    if (auto real = number<double>(text.substr(0, text.size() - 1)); real && lower.back() == 'f') {
      return Value(*real);
    }
    return Value(std::string(text));
  }

  template <class Item>
  void until(std::string_view close, Item item) {
    while (!accept(close)) {
      item();
      if (accept(close)) return;
      expect(",");
    }
  }

  std::string_view word(std::string_view stops = "()[],:=| ") {
    rest_ = trimmed(rest_);
    const std::string_view found = rest_.substr(0, rest_.find_first_of(stops));
    if (found.empty()) refuse("a name or a value");
    rest_.remove_prefix(found.size());
    return trimmed(found);
  }

  bool accept(std::string_view token) { return consume(rest_ = trimmed(rest_), token); }
  void expect(std::string_view token) {
    if (!accept(token)) refuse(quote(token));
  }
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail(PK_LOAD_ERROR, "cannot read the signature ", quote(text_), ": expected ", wanted, " near ",
         quote(rest_));
  }

  const std::string_view text_;
  std::string_view rest_;
};

}  // namespace

Signature parse_signature(std::string_view note) {
  Signature signature = SignatureParser(field(note, "signature")).signature();
  signature.doc = field(note, "doc");
  signature.blocking = field(note, "blocking") == "1";
  return signature;
}

}  // namespace pk::detail
