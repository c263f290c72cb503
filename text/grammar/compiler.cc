#include "text/grammar/compiler.h"

#include <support/logging.h>
#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <utility>

#include "core/error.h"

namespace {

thread_local std::string first_warning;

}  // namespace

// Left to itself the library would write these, and the client's text in them, to standard error.
void xgrammar::LogFatalImpl(const std::string&, int, const std::string& message) {
  throw ringlet::InputError("{}", message);
}

void xgrammar::LogMessageImpl(const std::string&, int, int, const std::string& message) {
  if (first_warning.empty()) first_warning = message;
}

namespace ringlet::text {
namespace {

// The rule by which vLLM tells the two apart.
xgrammar::Grammar ParseGrammar(const std::string& text) {
  return text.find("::=") != std::string::npos ? xgrammar::Grammar::FromEBNF(text)
                                               : xgrammar::Grammar::FromLark(text);
}

xgrammar::Grammar ParseAnswer(const std::string& text) {
  const size_t joint = text.rfind(kGrammarJoint);
  if (joint == std::string::npos) return ParseGrammar(text);
  return xgrammar::Grammar::Concat(
      {ParseGrammar(text.substr(0, joint)), ParseGrammar(text.substr(joint + 1))});
}

xgrammar::Grammar JoinedGrammar(const GrammarSource& source) {
  std::vector<xgrammar::Grammar> answers;
  std::ranges::transform(source.answers, std::back_inserter(answers), ParseAnswer);
  const xgrammar::Grammar answer =
      answers.size() == 1 ? answers.front() : xgrammar::Grammar::Union(answers);
  return source.lead.empty() ? answer
                             : xgrammar::Grammar::Concat({ParseGrammar(source.lead), answer});
}

xgrammar::TokenizerInfo InfoFor(const TokenTable& tokens,
                                const std::function<bool(int64_t)>& in_share) {
  std::vector<std::string> spellings(tokens.size());
  for (int64_t id = 0; id < tokens.size(); ++id) {
    if (in_share(id) || tokens.IsControl(id)) spellings[id] = tokens[id];
  }
  return {spellings, xgrammar::VocabType::RAW, std::nullopt, std::vector<int32_t>()};
}

}  // namespace

struct CompiledGrammar {
  std::shared_ptr<const TokenTable> tokens;
  xgrammar::CompiledGrammar compiled;
};

int64_t BytesOf(const CompiledGrammar& grammar) {
  return static_cast<int64_t>(grammar.compiled.MemorySizeBytes());
}

struct GrammarCompiler::Parts {
  std::shared_ptr<const TokenTable> tokens;
  xgrammar::GrammarCompiler compiler;
};

GrammarCompiler::GrammarCompiler(std::shared_ptr<const TokenTable> tokens,
                                 const std::function<bool(int64_t)>& in_share) {
  const xgrammar::TokenizerInfo info = InfoFor(*tokens, in_share);
  parts_ = std::make_unique<Parts>(
      Parts{std::move(tokens), {info, /*max_threads=*/1, /*cache_enabled=*/false}});
}

GrammarCompiler::~GrammarCompiler() = default;

std::shared_ptr<const CompiledGrammar> GrammarCompiler::Compile(const GrammarSource& source) {
  first_warning.clear();
  xgrammar::CompiledGrammar compiled = parts_->compiler.CompileGrammar(JoinedGrammar(source));
  if (!first_warning.empty()) throw InputError("{}", first_warning);
  return std::make_shared<CompiledGrammar>(CompiledGrammar{parts_->tokens, std::move(compiled)});
}

struct GrammarMatcher::Parts {
  std::shared_ptr<const CompiledGrammar> grammar;
  xgrammar::GrammarMatcher matcher{grammar->compiled};
  std::vector<uint32_t> mask =
      std::vector<uint32_t>(xgrammar::GetBitmaskSize(static_cast<int>(grammar->tokens->size())));
};

GrammarMatcher::GrammarMatcher(std::shared_ptr<const CompiledGrammar> grammar)
    : parts_(new Parts{std::move(grammar)}) {}

GrammarMatcher::~GrammarMatcher() = default;

// The library knows ordinary tokens only within the share, so those go by their bytes.
bool GrammarMatcher::Accept(int32_t token) {
  const TokenTable& tokens = *parts_->grammar->tokens;
  if (tokens.IsControl(token)) return parts_->matcher.AcceptToken(token);
  return !tokens[token].empty() && parts_->matcher.AcceptString(std::string(tokens[token]));
}

void GrammarMatcher::RollBack(int64_t tokens) {
  if (tokens > 0) parts_->matcher.Rollback(static_cast<int>(tokens));
}

bool GrammarMatcher::complete() const { return parts_->matcher.IsCompleted(); }

std::span<const uint32_t> GrammarMatcher::NextTokens() {
  int64_t words = std::ssize(parts_->mask);
  DLTensor tensor{.data = parts_->mask.data(),
                  .device = {kDLCPU, 0},
                  .ndim = 1,
                  .dtype = xgrammar::GetBitmaskDLType(),
                  .shape = &words};
  parts_->matcher.FillNextTokenBitmask(&tensor);
  return parts_->mask;
}

}  // namespace ringlet::text
