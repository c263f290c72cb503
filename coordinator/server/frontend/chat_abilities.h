#pragma once

namespace ringlet::text {
class ChatFormat;
class Tokenizer;
}  // namespace ringlet::text

namespace ringlet::coordinator {

// What becomes of a chat that offers tools, or asks for reasoning.
struct ChatAbilities {
  enum class Tools {
    kRefused,
    kGeneric,  // The format has none that Ringlet can read, so the prompt explains a JSON one.
    kNative,
  };

  Tools tools = Tools::kRefused;
  bool reasoning = false;  // It is told apart from the answer.
};

// Renders samples, and so finds what a request would.
ChatAbilities FindChatAbilities(const text::ChatFormat& format, const text::Tokenizer& tokenizer);

}  // namespace ringlet::coordinator
