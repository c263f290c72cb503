#include "text/tokenizer/marked_text.h"

#include <algorithm>

#include "core/check.h"

namespace ringlet::text {

MarkedText MarkedText::Trusted(std::string_view text) {
  MarkedText marked;
  marked.AppendTrusted(text);
  return marked;
}

void MarkedText::AppendTrusted(std::string_view text) {
  Trust(text_.size(), text_.size() + text.size());
  text_ += text;
}

void MarkedText::Append(const MarkedText& from, std::string_view part) {
  if (part.empty()) return;
  const size_t begin = part.data() - from.text_.data(), end = begin + part.size();
  RINGLET_CHECK(begin < end && end <= from.text_.size());
  for (auto span = from.FirstEndingAfter(begin); span != from.trusted_.end() && span->begin < end;
       ++span) {
    Trust(text_.size() + std::max<size_t>(span->begin, begin) - begin,
          text_.size() + std::min<size_t>(span->end, end) - begin);
  }
  text_ += part;
}

void MarkedText::Truncate(size_t size) {
  text_.erase(size);
  while (!trusted_.empty() && trusted_.back().begin >= size) trusted_.pop_back();
  if (!trusted_.empty()) trusted_.back().end = std::min<size_t>(trusted_.back().end, size);
  while (!segment_ends_.empty() && segment_ends_.back() > size) segment_ends_.pop_back();
}

void MarkedText::EndSegment() {
  RINGLET_CHECK(text_.size() <= UINT32_MAX);
  segment_ends_.push_back(text_.size());
}

void MarkedText::ForEachSegment(const std::function<void(std::string_view)>& visit) const {
  const std::string_view text = text_;
  size_t begin = 0;
  for (const size_t end : segment_ends_) {
    visit(text.substr(begin, end - begin));
    begin = end;
  }
  visit(text.substr(begin));
}

bool MarkedText::IsTrusted(std::string_view part) const {
  if (part.empty()) return true;
  const size_t begin = part.data() - text_.data();
  const auto span = FirstEndingAfter(begin);
  return span != trusted_.end() && span->begin <= begin && begin + part.size() <= span->end;
}

void MarkedText::Trust(size_t begin, size_t end) {
  RINGLET_CHECK(end <= UINT32_MAX);
  if (begin == end) return;
  if (trusted_.empty() || trusted_.back().end < begin) trusted_.emplace_back().begin = begin;
  trusted_.back().end = end;
}

std::vector<MarkedText::Span>::const_iterator MarkedText::FirstEndingAfter(size_t offset) const {
  return std::ranges::upper_bound(trusted_, offset, {}, [](Span span) { return size_t{span.end}; });
}

}  // namespace ringlet::text
