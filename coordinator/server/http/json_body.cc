#include "coordinator/server/http/json_body.h"

#include <algorithm>
#include <cmath>

#include "text/chat/lone_surrogates.h"

namespace ringlet::coordinator {
namespace {

// How much of a client's text an error repeats.
constexpr size_t kQuotedBytes = 40;

// Goes through a body without building anything, so that limits hold before memory is spent.
class Inspector final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return Value(); }
  bool boolean(bool) override { return Value(); }
  bool number_integer(number_integer_t) override { return Value(); }
  bool number_unsigned(number_unsigned_t) override { return Value(); }
  bool number_float(number_float_t, const string_t&) override { return Value(); }
  bool string(string_t&) override { return Value(); }
  bool binary(binary_t&) override { return Value(); }
  bool start_object(size_t) override { return Enter(/*is_object=*/true); }
  bool start_array(size_t) override { return Enter(/*is_object=*/false); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool key(string_t& name) override {
    if (open_.back().done == JsonBody::kMaxMembers) {
      Fail(fmt::format("has more than {} members. Send fewer.", JsonBody::kMaxMembers));
    }
    open_.back().key = name.substr(0, kQuotedBytes);
    return true;
  }

  bool parse_error(size_t position, const std::string&, const Json::exception& error) override {
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash == std::string_view::npos ? cause.find(' ') + 1 : dash + 3);
    Fail(fmt::format("is not valid JSON in UTF-8 at byte {} ({}). Correct it.", position,
                     cause.substr(0, 3 * kQuotedBytes)));
  }

 private:
  struct Container {
    bool is_object = false;
    size_t done = 0;
    std::optional<std::string> key;  // Of the value being read.
  };

  bool Value() {
    if (++values_ > JsonBody::kMaxValues) {
      Fail(fmt::format("takes the body past {} values. Send fewer.", JsonBody::kMaxValues));
    }
    if (open_.empty()) return true;
    ++open_.back().done;
    open_.back().key.reset();
    return true;
  }

  bool Enter(bool is_object) {
    if (open_.size() == JsonBody::kMaxDepth) {
      open_.resize(1);
      Fail(fmt::format("nests deeper than {} levels. Flatten it.", JsonBody::kMaxDepth));
    }
    open_.push_back({is_object});
    return true;
  }

  bool Leave() {
    open_.pop_back();
    return Value();
  }

  [[noreturn]] void Fail(const std::string& problem) const {
    std::string path;
    for (const Container& container : open_) {
      if (container.key) path += (path.empty() ? "" : ".") + *container.key;
      if (!container.is_object) path += fmt::format("[{}]", container.done);
    }
    if (path.empty() || !open_.front().is_object) throw InputError("The body {}", problem);
    throw FieldError(path, "{}", problem);
  }

  std::vector<Container> open_;
  size_t values_ = 0;
};

std::optional<int64_t> WholeNumber(const Json& value) {
  if (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX) return std::nullopt;
  if (value.is_number_integer()) return value.get<int64_t>();
  // Some clients have only floats.
  const double number = value.is_number() ? value.get<double>() : 0.5;
  if (std::abs(number) > 0x1p53 || number != std::floor(number)) return std::nullopt;
  return static_cast<int64_t>(number);
}

}  // namespace

std::string Dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

JsonBody::JsonBody(std::string_view text) {
  const std::optional<std::string> mended = text::ReplaceLoneSurrogates(text);
  if (mended) text = *mended;
  Inspector inspector;
  Json::sax_parse(text, static_cast<nlohmann::json_sax<Json>*>(&inspector));
  object_ = Json::parse(text);
  if (!object_.is_object()) {
    throw InputError("The body is a JSON {}. Send an object.", object_.type_name());
  }
}

Field Field::operator[](std::string_view key) const {
  static const Json kAbsent;
  if (*this && !value_->is_object()) Refuse("an object");
  const auto found = value_->find(std::string(key));
  return {found == value_->end() ? kAbsent : *found,
          fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

std::optional<bool> Field::Flag() const {
  if (!*this) return std::nullopt;
  if (!value_->is_boolean()) Refuse("true or false");
  return value_->get<bool>();
}

std::optional<float> Field::Number() const {
  if (!*this) return std::nullopt;
  if (!value_->is_number()) Refuse("a number");
  return static_cast<float>(std::clamp(value_->get<double>(), -1e38, 1e38));
}

std::optional<std::string> Field::Text() const {
  if (!*this) return std::nullopt;
  if (!value_->is_string()) Refuse("a string");
  return value_->get<std::string>();
}

std::string Field::RequiredText() const {
  if (!value_->is_string()) Refuse("a string");
  return value_->get<std::string>();
}

std::optional<int64_t> Field::Integer(int64_t least, int64_t most) const {
  if (!*this) return std::nullopt;
  const std::optional<int64_t> number = WholeNumber(*value_);
  if (!number && (least == INT32_MIN || least == INT64_MIN)) Refuse("a whole number");
  if (!number || *number < least || *number > most) {
    Refuse(fmt::format("a whole number from {} to {}", least, most));
  }
  return number;
}

std::vector<int32_t> Field::TokenIds() const {
  if (*this && !value_->is_array()) Refuse("a list of token ids");
  std::vector<int32_t> ids;
  for (const Json& item : *value_) {
    const int64_t id = WholeNumber(item).value_or(-1);
    if (id < 0 || id > INT32_MAX)
      Field(item, fmt::format("{}[{}]", path_, ids.size())).Refuse("a token id");
    ids.push_back(static_cast<int32_t>(id));
  }
  return ids;
}

std::vector<Field> Field::Items(size_t most) const {
  if (*this && !value_->is_array()) Refuse("a list");
  if (value_->size() > most) {
    throw FieldError(path_, "has {} entries. Give at most {}.", value_->size(), most);
  }
  std::vector<Field> items;
  for (const Json& item : *value_)
    items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()));
  return items;
}

void Field::Refuse(std::string_view wanted) const {
  std::string found = "missing";
  if (value_->is_structured()) found = value_->is_array() ? "a list" : "an object";
  if (value_->is_string())
    found = Dump(value_->get_ref<const std::string&>().substr(0, kQuotedBytes));
  if (value_->is_number() || value_->is_boolean()) found = Dump(*value_);
  throw FieldError(path_, "is {}. Give {}.", found, wanted);
}

}  // namespace ringlet::coordinator
