#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace ringlet::text::jinja {

// A chat template, in the subset of Jinja that those use and with the settings and helpers that
// transformers gives them. Immutable, so any thread may render it.
class Template {
 public:
  // Throws InputError that names `origin` and the line.
  Template(std::string_view source, std::string_view origin);
  Template(Template&&) noexcept;
  Template& operator=(Template&&) noexcept;
  ~Template();

  // `variables` is an object. Throws InputError if the template raises an exception, goes wrong or
  // exceeds a limit.
  std::string Render(const nlohmann::ordered_json& variables) const;

 private:
  struct Program;
  std::unique_ptr<const Program> program_;
};

}  // namespace ringlet::text::jinja
