#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet::text {

// A prompt, or part of one, that remembers which bytes the chat format wrote. Only those are
// trusted to spell a control token; the rest are a client's, and stay text. It holds under 4 GiB.
class MarkedText {
 public:
  static MarkedText Trusted(std::string_view text);

  void AppendText(std::string_view text) { text_ += text; }
  void AppendTrusted(std::string_view text);
  // `part` points into the text of `from`, which is another object.
  void Append(const MarkedText& from, std::string_view part);
  void Append(const MarkedText& from) { Append(from, from.text_); }
  void Truncate(size_t size);
  // No token will reach across the text's present end. Append does not carry this over.
  void EndSegment();

  const std::string& text() const { return text_; }
  // Whether every byte of `part`, which points into text(), is trusted.
  bool IsTrusted(std::string_view part) const;
  // The parts point into text(), and may be empty.
  void ForEachSegment(const std::function<void(std::string_view)>& visit) const;
  // Of the text and its marks.
  size_t bytes() const {
    return text_.size() + trusted_.size() * sizeof(Span) + segment_ends_.size() * sizeof(uint32_t);
  }

 private:
  struct Span {
    uint32_t begin = 0, end = 0;
  };

  void Trust(size_t begin, size_t end);
  std::vector<Span>::const_iterator FirstEndingAfter(size_t offset) const;

  std::string text_;
  std::vector<Span> trusted_;  // In order. None is empty, and no two touch.
  std::vector<uint32_t> segment_ends_;
};

}  // namespace ringlet::text
