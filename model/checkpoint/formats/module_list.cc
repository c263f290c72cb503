#include "model/checkpoint/formats/module_list.h"

#include <fnmatch.h>

#include <algorithm>

#include "core/error.h"
#include "text/tokenizer/regex.h"

namespace ringlet::model {

ModuleList::ModuleList(const Config& quantization, std::string_view key)
    : ModuleList(quantization, key, quantization.Texts(key)) {}

ModuleList::ModuleList(const Config& quantization, std::string_view key,
                       std::vector<std::string> entries) {
  constexpr std::string_view kExpression = "re:";
  for (std::string& entry : entries) {
    if (!entry.starts_with(kExpression)) {
      if (entry.find_first_of("*?[") != std::string::npos) patterns_.push_back(entry + ".*");
      names_.insert(std::move(entry));
      continue;
    }
    try {
      // compressed-tensors matches from the start of a module's name.
      expressions_.push_back(std::make_shared<const text::Regex>(
          fmt::format("\\A(?:{})", entry.substr(kExpression.size()))));
    } catch (const InputError&) {
      quantization.Refuse(
          key, fmt::format("has '{:.60}', which is not a regular expression. Correct it.", entry));
    }
  }
}

bool ModuleList::Names(std::string_view module) const {
  for (size_t begin = 0; begin < module.size(); ++begin) {
    if (begin > 0 && module[begin - 1] != '.') continue;
    for (size_t end = begin + 1; end <= module.size(); ++end) {
      if ((end == module.size() || module[end] == '.') &&
          names_.contains(module.substr(begin, end - begin)))
        return true;
    }
  }
  return false;
}

bool ModuleList::Holds(const std::string& tensor) const {
  const std::string_view module = std::string_view(tensor).substr(0, tensor.rfind('.'));
  bool found = Names(module) || std::ranges::any_of(patterns_, [&](const std::string& pattern) {
                 return fnmatch(pattern.c_str(), tensor.c_str(), 0) == 0;
               });
  for (const auto& expression : expressions_) {
    if (!found) expression->ForEachMatch(module, [&](size_t, size_t) { found = true; });
  }
  return found;
}

}  // namespace ringlet::model
