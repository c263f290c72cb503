#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

namespace ringlet::text {

// The shape in which a format takes a call's arguments.
enum class ArgumentStyle {
  kObject,  // Text that holds no object, such as a cut call's, becomes the argument "arguments".
  kText,
  kObjectOrText,  // Such text stays as it is.
};

// These take null or a list, and leave its items in OpenAI's shape. They throw FieldError.
void CheckTools(nlohmann::ordered_json& tools, const std::string& field);
void CheckCalls(nlohmann::ordered_json& calls, const std::string& field, ArgumentStyle style);

}  // namespace ringlet::text
