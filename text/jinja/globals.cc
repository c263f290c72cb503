#include "text/jinja/globals.h"

#include <array>
#include <chrono>
#include <ctime>
#include <string>

#include "text/jinja/access.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

namespace ringlet::text::jinja {
namespace {

Value Range(Budget& budget, const Arguments& arguments) {
  const auto [first, second, third] = arguments.Bind({"start", "stop", "step"}, 1);
  const int64_t stop = IntegerOf(second ? *second : *first), step = third ? IntegerOf(*third) : 1;
  if (step == 0) throw InputError("the step of a range is zero");
  ListBuilder out(budget);
  int64_t count = 0;
  for (int64_t i = second ? IntegerOf(*first) : 0; step > 0 ? i < stop : i > stop;) {
    if (++count > kMaxRangeItems) FailLimit(kMaxRangeItems, "items in a range");
    out.Append(Value::Integer(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return out.Finish(Kind::kRange);
}

// As Python's dict() takes its arguments.
template <class Mapping>
void Fill(Budget& budget, const Arguments& arguments, Mapping& dict) {
  if (arguments.positional.size() > 1) {
    throw InputError("'{}' takes at most one argument without a name", arguments.callee);
  }
  for (const Value& source : arguments.positional) {
    const Value pairs = source.is(Kind::kDict) ? Entries(budget, source) : Iterate(budget, source);
    for (const Value& pair : pairs.items()) {
      budget.Step();
      if (!pair.is_indexed() || pair.items().size() != 2) FailType("make an entry of", pair);
      dict.Set(pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) dict.Set(name, value);
}

// Python's datetime.now().strftime: local time, without a zone.
Value FormatNow(Budget& budget, std::string_view format) {
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  std::tm local{};
  localtime_r(&now, &local);
  StringBuilder out(budget);
  for (size_t at = 0; (at = format.find('%')) != format.npos;) {
    budget.Step(4);
    out.Append(format.substr(0, at));
    format.remove_prefix(at);
    const std::string field(Excerpt(format, format.starts_with("%-") ? 3 : 2));
    format.remove_prefix(field.size());
    if (field == "%z" || field == "%Z") continue;
    constexpr std::string_view kLetters = "aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%";
    if (field.size() < 2 || kLetters.find(field.back()) == kLetters.npos) {
      throw InputError("the time format '{}' is not supported", field);
    }
    std::array<char, 128> text{};
    out.Append({text.data(), std::strftime(text.data(), text.size(), field.c_str(), &local)});
  }
  out.Append(format);
  return out.Finish();
}

}  // namespace

std::optional<Value> Globals::Find(const Value& name) {
  if (!IsOneOf(name.text(),
               "namespace range dict raise_exception strftime_now cycler joiner lipsum")) {
    return std::nullopt;
  }
  return name.As(Kind::kFunction);
}

Value Globals::Call(const Value& function, const Arguments& arguments) {
  const std::string_view name = function.text();
  if (name == "range") return Range(budget_, arguments);
  if (name == "namespace") {
    auto handle = std::make_shared<NamespaceObject>(&budget_);
    handle->attributes = &namespaces_.emplace_back(budget_);
    Fill(budget_, arguments, *handle);
    return {Kind::kNamespace, std::move(handle)};
  }
  if (name == "dict") {
    auto dict = std::make_shared<DictObject>(budget_);
    Fill(budget_, arguments, *dict);
    return {Kind::kDict, std::move(dict)};
  }
  if (name == "strftime_now") return FormatNow(budget_, TextOf(*arguments.Bind({"format"}, 1)[0]));
  if (name == "raise_exception") {
    const Value message = Str(budget_, *arguments.Bind({"message"}, 1)[0]);
    throw InputError("{}", Excerpt(message.text(), 2000));
  }
  throw InputError("the function '{}' is not supported", name);
}

}  // namespace ringlet::text::jinja
