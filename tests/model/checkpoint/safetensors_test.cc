#include "model/checkpoint/safetensors.h"

#include <gmock/gmock.h>

#include "tests/support/errors.h"

namespace ringlet::model {
namespace {

using testing::ElementsAre;

std::string WithLength(uint64_t length, const std::string& text) {
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

FileHeader Parse(const std::string& entries, int64_t data_bytes) {
  const std::string start = WithLength(entries.size() + 2, "{" + entries + "}");
  return ParseSafetensorsHeader(start, std::ssize(start) + data_bytes, "file");
}

auto Parsing(const std::string& entries, int64_t data_bytes = 0) {
  return [=] { Parse(entries, data_bytes); };
}

std::string Entry(const std::string& name, const std::string& dtype = "U8",
                  const std::string& shape = "0", int64_t begin = 0, int64_t end = 0) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name, dtype,
                     shape, begin, end);
}

TEST(SafetensorsHeader, ScalarsEmptyTensorsAndHugeOnesNeedOnlyTheFileSize) {
  constexpr int64_t kTable = int64_t{384'000'000} * 256;
  const std::string entries = Entry("marker", "I32", "", kTable, kTable + 4) + "," +
                              Entry("none", "U32", "0", kTable, kTable) + "," +
                              Entry("table", "F8_E4M3", "384000000,256", 0, kTable);
  const FileHeader header = Parse(entries, kTable + 4);
  EXPECT_EQ(header.origin, "file");
  EXPECT_THAT(header.tensors.at("table").shape, ElementsAre(384'000'000, 256));
  EXPECT_EQ(header.tensors.at("marker").offset, 8 + std::ssize(entries) + 2 + kTable);
  EXPECT_EQ(header.tensors.at("marker").bytes, 4);
  EXPECT_EQ(header.tensors.at("none").bytes, 0);
  EXPECT_THAT(Parsing(entries, kTable + 3), FailsWith("file is truncated"));
}

TEST(SafetensorsHeader, WidthsComeFromTheFormatNotFromTheName) {
  for (const auto& [dtype, bytes] : std::map<std::string, int64_t>{
           {"F4", 2}, {"F6_E2M3", 3}, {"BOOL", 4}, {"F8_E8M0", 4}, {"BF16", 8}, {"C64", 32}}) {
    EXPECT_EQ(Parse(Entry("a", dtype, "4", 0, bytes), bytes).tensors.at("a").dtype, dtype);
  }
  for (const std::string dtype : {"Q8", "F8_E3M4", "u8", ""}) {
    EXPECT_THAT(Parsing(Entry("a", dtype, "4", 0, 4), 4),
                FailsWith("file: a is stored as '" + dtype + "'"));
  }
  EXPECT_THAT(Parsing(Entry("a", "F4", "3", 0, 1), 1), FailsWith("do not agree"));
}

TEST(SafetensorsHeader, MetadataAndUnknownFieldsPass) {
  const std::string entry =
      R"("a": {"x": {"shape": [-1], "dtype": "?"}, "shape": [1], "y": [[2]], "dtype": "U8",
               "data_offsets": [0, 1], "z": 7})";
  for (const char* metadata : {"null", R"({"shape": "round", "dtype": "?"})", R"([{"a": 1}])"}) {
    const FileHeader header = Parse(fmt::format(R"({}, "__metadata__": {})", entry, metadata), 1);
    ASSERT_EQ(header.tensors.size(), 1);
    EXPECT_THAT(header.tensors.at("a").shape, ElementsAre(1));
  }
}

TEST(SafetensorsHeader, AKeyMayAppearOnce) {
  EXPECT_THAT(Parsing(Entry("a") + "," + Entry(R"(\u0061)")), FailsWith("a appears twice"));
  EXPECT_THAT(Parsing(R"("a": {"shape": [], "shape": []})"), FailsWith("shape of a appears twice"));
  EXPECT_THAT(Parsing(R"("__metadata__": {}, "__metadata__": {})"), FailsWith("appears twice"));
}

TEST(SafetensorsHeader, AFieldOfTheWrongKindIsNamed) {
  for (const char* shape : {"1", "null", "[[1]]", "[1.0]", R"(["1"])", "{}", "[{}]", "[true]"}) {
    EXPECT_THAT(Parsing(fmt::format(R"("a": {{"shape": {}}})", shape)),
                FailsWith("a has no valid shape"))
        << shape;
  }
  EXPECT_THAT(Parsing(R"("a": [{}])"), FailsWith("a has no valid shape"));
  EXPECT_THAT(Parsing(R"("a": {"dtype": ["U8"]})"), FailsWith("a has no valid dtype"));
  EXPECT_THAT(Parsing(R"("a": {"data_offsets": [0, 0, 0]})"), FailsWith("no valid data_offsets"));
}

TEST(SafetensorsHeader, EachLimitIsExact) {
  const auto end_of = [](uint64_t length) {
    return SafetensorsHeaderEnd(WithLength(length, "{"), INT64_MAX, "file");
  };
  EXPECT_EQ(end_of(kMaxHeaderBytes), 8 + kMaxHeaderBytes);
  for (const uint64_t length : {uint64_t{kMaxHeaderBytes + 1}, UINT64_MAX}) {
    EXPECT_THAT([&] { end_of(length); }, FailsWith("over the limit of 100000000"));
  }

  EXPECT_NO_THROW(Parse(Entry(std::string(1024, 'n')), 0));
  EXPECT_THAT(Parsing(Entry(std::string(1025, 'n'))), FailsWith("more than 1024 bytes"));
  EXPECT_NO_THROW(Parse(Entry("a", "U8", "0,1,1,1,1,1,1,1"), 0));
  EXPECT_THAT(Parsing(Entry("a", "U8", "0,1,1,1,1,1,1,1,1")), FailsWith("more than 8 dimensions"));
  EXPECT_NO_THROW(Parse(Entry("a", "U8", fmt::format("0,{}", kHeaderNumberLimit - 1)), 0));
  EXPECT_THAT(Parsing(Entry("a", "U8", fmt::format("0,{}", kHeaderNumberLimit))),
              FailsWith("no valid shape"));
}

TEST(SafetensorsHeader, TensorsAreCountedAsTheyCome) {
  std::string entries;
  for (size_t i = 0; i < kMaxHeaderTensors; ++i) entries += Entry(std::to_string(i)) + ",";
  EXPECT_THAT(Parsing(entries + R"("last": never read)"), FailsWith("more than 1000000 tensors"));
}

}  // namespace
}  // namespace ringlet::model
