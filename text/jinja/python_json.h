#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace ringlet::text {

// As Python's json.dumps(value, ensure_ascii=False) writes it, which is what models were trained
// on. Throws InputError if `value` is nested more than jinja::kMaxValueDepth deep.
std::string PythonJson(const nlohmann::ordered_json& value);

// Appends `text` in quotes. With `ensure_ascii` it must be valid UTF-8.
void AppendPythonJsonString(std::string_view text, bool ensure_ascii, std::string& out);
std::string PythonJsonFloat(double number);
// Python's repr, which differs from the above only for infinities and NaN.
std::string PythonFloat(double number);

}  // namespace ringlet::text
