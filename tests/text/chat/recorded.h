#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "tests/text/chat/format.h"

namespace ringlet::text {

// Requests, each with what the maker's encoder made of it. See tests/oracle/make_encoder_cases.py.
inline std::vector<nlohmann::ordered_json> RecordedCases(const std::string& name) {
  std::istringstream lines(ReadFile(RINGLET_TEST_DATA "/chat/" + name, 1 << 20));
  std::vector<nlohmann::ordered_json> cases;
  for (std::string line; std::getline(lines, line);) {
    cases.push_back(nlohmann::ordered_json::parse(line));
  }
  EXPECT_FALSE(cases.empty());
  return cases;
}

// `request` must outlive the result.
inline Conversation ConversationOf(const nlohmann::ordered_json& request) {
  const std::string object = request.dump();
  Conversation conversation = Ask(object.substr(1, object.size() - 2));
  conversation.tool_choice.required = request.contains("tool_choice");
  if (request.contains("response_schema")) {
    conversation.response_schema = &request["response_schema"];
  }
  return conversation;
}

}  // namespace ringlet::text
