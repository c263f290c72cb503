#include "text/jinja/python_json.h"

#include <cmath>
#include <cstdint>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "text/jinja/limits.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

void AppendUtf16Escape(uint32_t unit, std::string& out) {
  out += "\\u";
  for (int shift = 12; shift >= 0; shift -= 4) out += "0123456789abcdef"[(unit >> shift) & 15];
}

void AppendJson(const nlohmann::ordered_json& value, int depth, std::string& out) {
  if (value.is_string()) {
    AppendPythonJsonString(value.get_ref<const std::string&>(), /*ensure_ascii=*/false, out);
  } else if (value.is_number_float()) {
    out += PythonJsonFloat(value.get<double>());
  } else if (value.is_structured()) {
    if (depth >= jinja::kMaxValueDepth) {
      throw InputError("JSON is nested more than {} deep. Flatten it.", jinja::kMaxValueDepth);
    }
    out += value.is_object() ? '{' : '[';
    for (auto item = value.begin(); item != value.end(); ++item) {
      if (item != value.begin()) out += ", ";
      if (value.is_object()) {
        AppendPythonJsonString(item.key(), /*ensure_ascii=*/false, out);
        out += ": ";
      }
      AppendJson(*item, depth + 1, out);
    }
    out += value.is_object() ? '}' : ']';
  } else {
    out += value.dump();
  }
}

}  // namespace

std::string PythonJson(const nlohmann::ordered_json& value) {
  std::string out;
  AppendJson(value, 0, out);
  return out;
}

void AppendPythonJsonString(std::string_view text, bool ensure_ascii, std::string& out) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t", kLetters = "\"\\bfnrt";
  out += '"';
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<uint8_t>(text[at]);
    if (byte >= ' ' && byte != '"' && byte != '\\' && (byte < 0x7F || !ensure_ascii)) {
      out += text[at];
    } else if (const size_t which = kEscaped.find(text[at]); which != std::string_view::npos) {
      out += '\\';
      out += kLetters[which];
    } else {
      const Utf8Unit unit = FirstUtf8Unit(text.substr(at));
      at += unit.size - 1;
      if (unit.code_point < 0x10000) {
        AppendUtf16Escape(unit.code_point, out);
      } else {
        AppendUtf16Escape(0xD800 + ((unit.code_point - 0x10000) >> 10), out);
        AppendUtf16Escape(0xDC00 + (unit.code_point & 0x3FF), out);
      }
    }
  }
  out += '"';
}

std::string PythonJsonFloat(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  return PythonFloat(number);
}

std::string PythonFloat(double number) {
  if (std::isnan(number)) return "nan";
  // fmt picks the same digits as Python, and turns to exponents at the same magnitudes.
  std::string text = fmt::format("{}", number);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

}  // namespace ringlet::text
