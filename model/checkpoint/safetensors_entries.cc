#include "model/checkpoint/safetensors_entries.h"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "core/error.h"

namespace ringlet::model {
namespace {

using nlohmann::json;

constexpr std::string_view kMetadata = "__metadata__";

// 0 for a name that the format does not define.
int64_t BitsOf(std::string_view dtype) {
  static constexpr auto kWidths = std::to_array<std::pair<std::string_view, int64_t>>(
      {{"F4", 4},          {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8},    {"U8", 8},
       {"I8", 8},          {"F8_E4M3", 8}, {"F8_E5M2", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8},
       {"F8_E5M2FNUZ", 8}, {"I16", 16},    {"U16", 16},    {"F16", 16},    {"BF16", 16},
       {"I32", 32},        {"U32", 32},    {"F32", 32},    {"I64", 64},    {"U64", 64},
       {"F64", 64},        {"C64", 64}});
  for (const auto& [name, bits] : kWidths) {
    if (name == dtype) return bits;
  }
  return 0;
}

// Takes the parser's events. Depth 1 is inside the header, 2 inside an entry, 3 inside a field.
// Metadata and unknown fields pass without being kept.
class EntryReader final : public json::json_sax_t {
 public:
  explicit EntryReader(const std::string& origin) : origin_(origin) {}

  std::map<std::string, StoredTensor> Take() { return std::move(tensors_); }

  bool key(std::string& key) override {
    if (depth_ == 1) BeginEntry(key);
    if (depth_ == 2 && name_ != kMetadata) BeginField(key);
    return true;
  }

  bool start_object(size_t) override {
    if (depth_ > 1) Unwanted();
    ++depth_;
    return true;
  }

  bool end_object() override {
    if (--depth_ == 1 && name_ != kMetadata) EndEntry();
    return true;
  }

  bool start_array(size_t) override {
    if (depth_ != 2 || (field_ != kShape && field_ != kOffsets)) Unwanted();
    ++depth_;
    return true;
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool number_unsigned(uint64_t number) override {
    if (depth_ != 3 || field_ == kOther || number >= kHeaderNumberLimit) return Unwanted();
    if (field_ == kShape && tensor_.shape.size() == kMaxShapeRank) {
      FailOverLimit(fmt::format("{} has more than {} dimensions", name_, kMaxShapeRank));
    }
    if (field_ == kOffsets && offsets_.size() == 2) return Unwanted();
    (field_ == kShape ? tensor_.shape : offsets_).push_back(static_cast<int64_t>(number));
    return true;
  }

  bool string(std::string& text) override {
    if (field_ != kDtype) return Unwanted();
    if (BitsOf(text) == 0) {
      throw InputError(
          "{}: {} is stored as '{:.40}', a type that Ringlet does not know. Use a checkpoint in "
          "another format.",
          origin_, name_, text);
    }
    tensor_.dtype = text;
    return true;
  }

  bool null() override { return Unwanted(); }
  bool boolean(bool) override { return Unwanted(); }
  bool number_integer(int64_t) override { return Unwanted(); }
  bool number_float(double, const std::string&) override { return Unwanted(); }
  bool binary(json::binary_t&) override { return Unwanted(); }

  bool parse_error(size_t position, const std::string&, const json::exception&) override {
    Fail(fmt::format("its header is not valid JSON at byte {}", position));
  }

 private:
  enum Field { kShape, kOffsets, kDtype, kOther };
  static constexpr std::array<std::string_view, 3> kFieldNames = {"shape", "data_offsets", "dtype"};

  void BeginEntry(const std::string& name) {
    if (name.size() > kMaxTensorNameBytes) {
      FailOverLimit(fmt::format("a tensor's name has more than {} bytes", kMaxTensorNameBytes));
    }
    if (name == kMetadata) {
      if (std::exchange(has_metadata_, true)) Fail(fmt::format("{} appears twice", name));
    } else if (tensors_.size() == kMaxHeaderTensors) {
      FailOverLimit(fmt::format("it has more than {} tensors", kMaxHeaderTensors));
    }
    name_ = name;
    tensor_ = {};
    offsets_.clear();
    seen_ = {};
    field_ = kOther;
  }

  void BeginField(const std::string& key) {
    field_ = static_cast<Field>(std::ranges::find(kFieldNames, key) - kFieldNames.begin());
    if (field_ != kOther && std::exchange(seen_.at(field_), true)) {
      Fail(fmt::format("the {} of {} appears twice", key, name_));
    }
  }

  void EndEntry() {
    for (const Field field : {kShape, kOffsets}) {
      if (!seen_.at(field)) FailField(field);
    }
    int64_t bits = BitsOf(tensor_.dtype);
    bool valid = bits > 0 && offsets_.size() == 2;
    for (const int64_t size : tensor_.shape) valid &= !__builtin_mul_overflow(bits, size, &bits);
    if (!valid || bits != 8 * (offsets_[1] - offsets_[0])) {
      Fail(fmt::format("the type, shape and offsets of {} do not agree", name_));
    }
    tensor_.offset = offsets_[0];
    tensor_.bytes = bits / 8;
    if (!tensors_.try_emplace(name_, std::move(tensor_)).second) {
      Fail(fmt::format("{} appears twice", name_));
    }
  }

  // For a value that no known field can hold.
  bool Unwanted() const {
    if (depth_ == 1 && name_ != kMetadata) FailField(kShape);
    if (field_ != kOther) FailField(field_);
    return true;
  }

  [[noreturn]] void Fail(std::string_view problem) const {
    FailMalformedSafetensors(origin_, problem);
  }
  [[noreturn]] void FailField(Field field) const {
    Fail(fmt::format("{} has no valid {}", name_, kFieldNames.at(field)));
  }
  [[noreturn]] void FailOverLimit(std::string_view problem) const {
    throw InputError("{} is over a limit: {}. Check that it is the right file, or export it again.",
                     origin_, problem);
  }

  const std::string& origin_;
  std::map<std::string, StoredTensor> tensors_;
  bool has_metadata_ = false;
  int64_t depth_ = 0;

  // Of the entry being read.
  std::string name_;
  StoredTensor tensor_;
  std::vector<int64_t> offsets_;
  std::array<bool, kFieldNames.size()> seen_{};
  Field field_ = kOther;
};

}  // namespace

std::map<std::string, StoredTensor> ParseEntries(std::string_view text, const std::string& origin) {
  EntryReader reader(origin);
  json::sax_parse(text, &reader);
  return reader.Take();
}

void FailMalformedSafetensors(const std::string& origin, std::string_view problem) {
  throw InputError("{} is not a valid safetensors file: {}. Download or export it again.", origin,
                   problem);
}

}  // namespace ringlet::model
