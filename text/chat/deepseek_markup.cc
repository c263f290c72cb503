#include "text/chat/deepseek_markup.h"

#include <fmt/core.h>

#include "text/chat/members.h"
#include "text/jinja/python_json.h"

namespace ringlet::text {

void AppendPassage(const DeepseekRelease::Passage& passage, std::string_view text,
                   MarkedText& out) {
  out.AppendTrusted("\n\n");
  out.AppendTrusted(passage.before);
  out.AppendText(text);
  out.AppendTrusted(passage.after);
}

void AppendDsmlCalls(const DeepseekRelease& release, const nlohmann::ordered_json& calls,
                     MarkedText& out) {
  if (calls.empty()) return;
  out.AppendTrusted(fmt::format("\n\n<{}>\n", release.block_tag));
  for (const nlohmann::ordered_json& call : calls) {
    const nlohmann::ordered_json& function = Member(call, "function");
    out.AppendTrusted(fmt::format("<{} name=\"", release.call_tag));
    out.AppendText(TextOf(Member(function, "name")));
    out.AppendTrusted("\">\n");
    const nlohmann::ordered_json& arguments = Member(function, "arguments");
    if (arguments.empty() && (release.v41 || release.v32)) out.AppendTrusted("\n");
    for (const auto& [key, value] : arguments.items()) {
      out.AppendTrusted(fmt::format("<{} name=\"", release.argument_tag));
      out.AppendText(key);
      out.AppendTrusted(fmt::format("\" string=\"{}\">", value.is_string()));
      out.AppendText(value.is_string() ? TextOf(value) : PythonJson(value));
      out.AppendTrusted(fmt::format("</{}>\n", release.argument_tag));
    }
    out.AppendTrusted(fmt::format("</{}>\n", release.call_tag));
  }
  out.AppendTrusted(fmt::format("</{}>", release.block_tag));
}

}  // namespace ringlet::text
